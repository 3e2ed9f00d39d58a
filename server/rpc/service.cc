#include "server/rpc/service.h"

#include "kernels/core/status_macros.h"
#include "proto/inference.grpc.pb.h"
#include "server/rpc/infer_stream.h"
#include "server/rpc/metadata.h"

namespace fenc {
namespace {

namespace api = inference;
using Context = grpc::CallbackServerContext;
using Reactor = grpc::ServerUnaryReactor;
using Stubs = api::GRPCInferenceService;

template <typename Base, template <typename> class... Methods>
struct With {
  using Type = Base;
};
template <typename Base, template <typename> class First, template <typename> class... Rest>
struct With<Base, First, Rest...> : With<First<Base>, Rest...> {};

// The calls that may block, to load a model or to map a region, stay on gRPC's synchronous threads.
using ServiceBase =
    With<Stubs::Service, Stubs::WithCallbackMethod_ServerLive,
         Stubs::WithCallbackMethod_ServerReady, Stubs::WithCallbackMethod_ModelReady,
         Stubs::WithCallbackMethod_ServerMetadata, Stubs::WithCallbackMethod_ModelMetadata,
         Stubs::WithCallbackMethod_ModelConfig, Stubs::WithCallbackMethod_ModelStatistics,
         Stubs::WithCallbackMethod_RepositoryIndex, Stubs::WithRawCallbackMethod_ModelInfer,
         Stubs::WithRawCallbackMethod_ModelStreamInfer>::Type;

Reactor* Answer(Context* context, const absl::Status& status = absl::OkStatus()) {
  Reactor* reactor = context->DefaultReactor();
  reactor->Finish(ToGrpc(status));
  return reactor;
}

class InferenceService final : public ServiceBase {
 public:
  explicit InferenceService(ServiceParts parts)
      : parts_(std::move(parts)),
        repository_(parts_.infer.repository),
        regions_(parts_.infer.regions) {}

  Reactor* ServerLive(Context* context, const api::ServerLiveRequest* /*request*/,
                      api::ServerLiveResponse* response) override {
    response->set_live(true);
    return Answer(context);
  }

  Reactor* ServerReady(Context* context, const api::ServerReadyRequest* /*request*/,
                       api::ServerReadyResponse* response) override {
    response->set_ready(parts_.is_ready());
    return Answer(context);
  }

  Reactor* ModelReady(Context* context, const api::ModelReadyRequest* request,
                      api::ModelReadyResponse* response) override {
    response->set_ready(repository_.Find(request->name(), request->version()).ok());
    return Answer(context);
  }

  Reactor* ServerMetadata(Context* context, const api::ServerMetadataRequest* /*request*/,
                          api::ServerMetadataResponse* response) override {
    response->set_name("fenc");
    response->set_version(FENC_VERSION);
    response->add_extensions("model_configuration");
    response->add_extensions("model_repository");
    response->add_extensions("statistics");
    if (regions_.Offers(Regions::Kind::kSystem)) response->add_extensions("system_shared_memory");
    if (regions_.Offers(Regions::Kind::kCuda)) response->add_extensions("cuda_shared_memory");
    return Answer(context);
  }

  Reactor* ModelMetadata(Context* context, const api::ModelMetadataRequest* request,
                         api::ModelMetadataResponse* response) override {
    const auto model = repository_.Find(request->name(), request->version());
    if (model.ok()) FillMetadata(**model, *response);
    return Answer(context, model.status());
  }

  Reactor* ModelConfig(Context* context, const api::ModelConfigRequest* request,
                       api::ModelConfigResponse* response) override {
    const auto model = repository_.Find(request->name(), request->version());
    if (model.ok()) FillConfig(**model, *response->mutable_config());
    return Answer(context, model.status());
  }

  Reactor* ModelInfer(Context* context, const grpc::ByteBuffer* request,
                      grpc::ByteBuffer* response) override {
    return StartUnaryInfer(*context, *request, *response, parts_.infer);
  }

  StreamReactor* ModelStreamInfer(Context* context) override {
    return StartInferStream(*context, parts_.infer, parts_.streams);
  }

  Reactor* ModelStatistics(Context* context, const api::ModelStatisticsRequest* request,
                           api::ModelStatisticsResponse* response) override {
    if (request->name().empty()) {
      for (const auto& model : repository_.Serving())
        FillStatistics(*model, *response->add_model_stats());
      return Answer(context);
    }
    const auto model = repository_.Find(request->name(), request->version());
    if (model.ok()) FillStatistics(**model, *response->add_model_stats());
    return Answer(context, model.status());
  }

  grpc::Status SystemSharedMemoryStatus(grpc::ServerContext* /*context*/,
                                        const api::SystemSharedMemoryStatusRequest* request,
                                        api::SystemSharedMemoryStatusResponse* response) override {
    return ToGrpc(ListRegions(regions_, request->name(), *response));
  }

  grpc::Status SystemSharedMemoryRegister(
      grpc::ServerContext* /*context*/, const api::SystemSharedMemoryRegisterRequest* request,
      api::SystemSharedMemoryRegisterResponse* /*response*/) override {
    return ToGrpc(regions_.RegisterSystem(request->name(), request->key(), request->offset(),
                                          request->byte_size()));
  }

  grpc::Status SystemSharedMemoryUnregister(
      grpc::ServerContext* /*context*/, const api::SystemSharedMemoryUnregisterRequest* request,
      api::SystemSharedMemoryUnregisterResponse* /*response*/) override {
    return ToGrpc(regions_.Unregister(Regions::Kind::kSystem, request->name()));
  }

  grpc::Status CudaSharedMemoryStatus(grpc::ServerContext* /*context*/,
                                      const api::CudaSharedMemoryStatusRequest* request,
                                      api::CudaSharedMemoryStatusResponse* response) override {
    return ToGrpc(ListRegions(regions_, request->name(), *response));
  }

  grpc::Status CudaSharedMemoryRegister(
      grpc::ServerContext* /*context*/, const api::CudaSharedMemoryRegisterRequest* request,
      api::CudaSharedMemoryRegisterResponse* /*response*/) override {
    return ToGrpc(regions_.RegisterCuda(request->name(), request->raw_handle(),
                                        request->device_id(), request->byte_size()));
  }

  grpc::Status CudaSharedMemoryUnregister(
      grpc::ServerContext* /*context*/, const api::CudaSharedMemoryUnregisterRequest* request,
      api::CudaSharedMemoryUnregisterResponse* /*response*/) override {
    return ToGrpc(regions_.Unregister(Regions::Kind::kCuda, request->name()));
  }

  Reactor* RepositoryIndex(Context* context, const api::RepositoryIndexRequest* request,
                           api::RepositoryIndexResponse* response) override {
    if (!request->repository_name().empty()) {
      return Answer(context, Invalid("there is one repository; leave repository_name empty"));
    }
    for (const ModelStatus& status : repository_.Index()) {
      if (request->ready() && status.state != "READY") continue;
      auto& model = *response->add_models();
      model.set_name(status.name);
      model.set_version(status.version);
      model.set_state(status.state);
      model.set_reason(status.reason);
    }
    return Answer(context);
  }

  grpc::Status RepositoryModelLoad(grpc::ServerContext* /*context*/,
                                   const api::RepositoryModelLoadRequest* request,
                                   api::RepositoryModelLoadResponse* /*response*/) override {
    return ToGrpc(Control(*request, &Repository::Load));
  }

  grpc::Status RepositoryModelUnload(grpc::ServerContext* /*context*/,
                                     const api::RepositoryModelUnloadRequest* request,
                                     api::RepositoryModelUnloadResponse* /*response*/) override {
    return ToGrpc(Control(*request, &Repository::Unload));
  }

 private:
  template <typename Request>
  absl::Status Control(const Request& request,
                       absl::Status (Repository::*action)(const std::string&)) {
    if (!parts_.allow_model_control) {
      return absl::PermissionDeniedError("loading and unloading need --allow-model-control");
    }
    for (const auto& [key, value] : request.parameters()) {
      if (key == "config" || key.starts_with("file:")) {
        return Invalid("models come from the repository alone; a request cannot carry files");
      }
    }
    // KServe's schema has the model's name in the field that Triton's gives to the repository.
    const std::string& name =
        request.model_name().empty() ? request.repository_name() : request.model_name();
    absl::Status status = (repository_.*action)(name);
    parts_.models_changed();
    return status;
  }

  const ServiceParts parts_;
  Repository& repository_;
  Regions& regions_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeInferenceService(ServiceParts parts) {
  return std::make_unique<InferenceService>(std::move(parts));
}

}  // namespace fenc
