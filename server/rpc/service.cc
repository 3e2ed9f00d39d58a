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

std::string_view AuthorizationOf(const grpc::ServerContextBase& context) {
  const auto found = context.client_metadata().find("authorization");
  if (found == context.client_metadata().end()) return "";
  return {found->second.data(), found->second.size()};
}

// Probes carry no token. Every other call goes through IfAllowed, or asks `authorise_` itself.
class InferenceService final : public ServiceBase {
 public:
  explicit InferenceService(const ServiceParts& parts)
      : parts_(parts),
        repository_(parts.infer.repository),
        regions_(parts.infer.regions),
        authorise_([&tokens = parts.tokens](const grpc::ServerContextBase& context) {
          return tokens.required() ? tokens.Check(AuthorizationOf(context)) : absl::OkStatus();
        }) {}

  Reactor* ServerLive(Context* context, const api::ServerLiveRequest* /*request*/,
                      api::ServerLiveResponse* response) override {
    response->set_live(parts_.health.Live());
    return Answer(context);
  }

  Reactor* ServerReady(Context* context, const api::ServerReadyRequest* /*request*/,
                       api::ServerReadyResponse* response) override {
    response->set_ready(parts_.health.Ready());
    return Answer(context);
  }

  Reactor* ModelReady(Context* context, const api::ModelReadyRequest* request,
                      api::ModelReadyResponse* response) override {
    return Answer(context, IfAllowed(*context, [&] {
                    response->set_ready(parts_.health.Live() &&
                                        repository_.Find(request->name(), request->version()).ok());
                    return absl::OkStatus();
                  }));
  }

  Reactor* ServerMetadata(Context* context, const api::ServerMetadataRequest* /*request*/,
                          api::ServerMetadataResponse* response) override {
    return Answer(context, IfAllowed(*context, [&] {
                    FillServerMetadata(regions_, *response);
                    return absl::OkStatus();
                  }));
  }

  Reactor* ModelMetadata(Context* context, const api::ModelMetadataRequest* request,
                         api::ModelMetadataResponse* response) override {
    return Answer(context, IfAllowed(*context, [&] {
                    return FillMetadata(repository_, *request, *response);
                  }));
  }

  Reactor* ModelConfig(Context* context, const api::ModelConfigRequest* request,
                       api::ModelConfigResponse* response) override {
    return Answer(context, IfAllowed(*context, [&] {
                    return FillConfig(repository_, *request, *response->mutable_config());
                  }));
  }

  Reactor* ModelStatistics(Context* context, const api::ModelStatisticsRequest* request,
                           api::ModelStatisticsResponse* response) override {
    return Answer(context, IfAllowed(*context, [&] {
                    return FillStatistics(repository_, *request, *response);
                  }));
  }

  Reactor* RepositoryIndex(Context* context, const api::RepositoryIndexRequest* request,
                           api::RepositoryIndexResponse* response) override {
    return Answer(context,
                  IfAllowed(*context, [&] { return FillIndex(repository_, *request, *response); }));
  }

  Reactor* ModelInfer(Context* context, const grpc::ByteBuffer* request,
                      grpc::ByteBuffer* response) override {
    const absl::Status allowed = authorise_(*context);
    if (allowed.ok()) return StartUnaryInfer(*context, *request, *response, parts_.infer);
    parts_.infer.observer.RequestUnrouted(allowed.code());
    return Answer(context, allowed);
  }

  StreamReactor* ModelStreamInfer(Context* context) override {
    return StartInferStream(*context, parts_.infer, parts_.streams, authorise_);
  }

  grpc::Status SystemSharedMemoryStatus(grpc::ServerContext* context,
                                        const api::SystemSharedMemoryStatusRequest* request,
                                        api::SystemSharedMemoryStatusResponse* response) override {
    return ToGrpc(
        IfAllowed(*context, [&] { return ListRegions(regions_, request->name(), *response); }));
  }

  grpc::Status SystemSharedMemoryRegister(
      grpc::ServerContext* context, const api::SystemSharedMemoryRegisterRequest* request,
      api::SystemSharedMemoryRegisterResponse* /*response*/) override {
    return ToGrpc(IfAllowed(*context, [&] {
      return regions_.RegisterSystem(request->name(), request->key(), request->offset(),
                                     request->byte_size());
    }));
  }

  grpc::Status SystemSharedMemoryUnregister(
      grpc::ServerContext* context, const api::SystemSharedMemoryUnregisterRequest* request,
      api::SystemSharedMemoryUnregisterResponse* /*response*/) override {
    return ToGrpc(IfAllowed(
        *context, [&] { return regions_.Unregister(Regions::Kind::kSystem, request->name()); }));
  }

  grpc::Status CudaSharedMemoryStatus(grpc::ServerContext* context,
                                      const api::CudaSharedMemoryStatusRequest* request,
                                      api::CudaSharedMemoryStatusResponse* response) override {
    return ToGrpc(
        IfAllowed(*context, [&] { return ListRegions(regions_, request->name(), *response); }));
  }

  grpc::Status CudaSharedMemoryRegister(
      grpc::ServerContext* context, const api::CudaSharedMemoryRegisterRequest* request,
      api::CudaSharedMemoryRegisterResponse* /*response*/) override {
    return ToGrpc(IfAllowed(*context, [&] {
      return regions_.RegisterCuda(request->name(), request->raw_handle(), request->device_id(),
                                   request->byte_size());
    }));
  }

  grpc::Status CudaSharedMemoryUnregister(
      grpc::ServerContext* context, const api::CudaSharedMemoryUnregisterRequest* request,
      api::CudaSharedMemoryUnregisterResponse* /*response*/) override {
    return ToGrpc(IfAllowed(
        *context, [&] { return regions_.Unregister(Regions::Kind::kCuda, request->name()); }));
  }

  grpc::Status RepositoryModelLoad(grpc::ServerContext* context,
                                   const api::RepositoryModelLoadRequest* request,
                                   api::RepositoryModelLoadResponse* /*response*/) override {
    return ToGrpc(IfAllowed(*context, [&] { return Control(*request, &Repository::Load); }));
  }

  grpc::Status RepositoryModelUnload(grpc::ServerContext* context,
                                     const api::RepositoryModelUnloadRequest* request,
                                     api::RepositoryModelUnloadResponse* /*response*/) override {
    return ToGrpc(IfAllowed(*context, [&] { return Control(*request, &Repository::Unload); }));
  }

 private:
  absl::Status IfAllowed(const grpc::ServerContextBase& context,
                         absl::FunctionRef<absl::Status()> answer) const {
    FENC_RETURN_IF_ERROR(authorise_(context));
    return answer();
  }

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
    parts_.health.Update();
    return status;
  }

  const ServiceParts parts_;
  Repository& repository_;
  Regions& regions_;
  const Authorise authorise_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeInferenceService(const ServiceParts& parts) {
  return std::make_unique<InferenceService>(parts);
}

}  // namespace fenc
