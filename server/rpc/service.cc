#include "server/rpc/service.h"

#include <chrono>

#include "kernels/core/status_macros.h"
#include "proto/inference.grpc.pb.h"
#include "server/rpc/infer_call.h"
#include "server/rpc/metadata.h"

namespace fenc {
namespace {

namespace api = inference;
using Context = grpc::CallbackServerContext;
using Reactor = grpc::ServerUnaryReactor;
using Stubs = api::GRPCInferenceService;

// Loading blocks, so the two control calls stay on gRPC's synchronous threads.
using ServiceBase = Stubs::WithCallbackMethod_ServerLive<
    Stubs::WithCallbackMethod_ServerReady<Stubs::WithCallbackMethod_ModelReady<
        Stubs::WithCallbackMethod_ServerMetadata<Stubs::WithCallbackMethod_ModelMetadata<
            Stubs::WithCallbackMethod_ModelInfer<Stubs::WithCallbackMethod_ModelConfig<
                Stubs::WithCallbackMethod_RepositoryIndex<Stubs::Service>>>>>>>>;

// The two libraries number their codes alike.
grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

Reactor* Reply(Context* context, const absl::Status& status = absl::OkStatus()) {
  Reactor* reactor = context->DefaultReactor();
  reactor->Finish(ToGrpc(status));
  return reactor;
}

absl::Status CheckWanted(const Context& context) {
  if (std::chrono::system_clock::now() > context.deadline()) {
    return absl::DeadlineExceededError("the deadline passed while the request waited");
  }
  return context.IsCancelled() ? absl::CancelledError("the client cancelled") : absl::OkStatus();
}

class InferenceService final : public ServiceBase {
 public:
  explicit InferenceService(ServiceParts parts) : parts_(std::move(parts)) {}

  Reactor* ServerLive(Context* context, const api::ServerLiveRequest* /*request*/,
                      api::ServerLiveResponse* response) override {
    response->set_live(true);
    return Reply(context);
  }

  Reactor* ServerReady(Context* context, const api::ServerReadyRequest* /*request*/,
                       api::ServerReadyResponse* response) override {
    response->set_ready(parts_.is_ready());
    return Reply(context);
  }

  Reactor* ModelReady(Context* context, const api::ModelReadyRequest* request,
                      api::ModelReadyResponse* response) override {
    response->set_ready(parts_.repository.Find(request->name(), request->version()).ok());
    return Reply(context);
  }

  Reactor* ServerMetadata(Context* context, const api::ServerMetadataRequest* /*request*/,
                          api::ServerMetadataResponse* response) override {
    response->set_name("fenc");
    response->set_version(FENC_VERSION);
    response->add_extensions("model_configuration");
    response->add_extensions("model_repository");
    return Reply(context);
  }

  Reactor* ModelMetadata(Context* context, const api::ModelMetadataRequest* request,
                         api::ModelMetadataResponse* response) override {
    const auto model = parts_.repository.Find(request->name(), request->version());
    if (model.ok()) FillMetadata(**model, *response);
    return Reply(context, model.status());
  }

  Reactor* ModelConfig(Context* context, const api::ModelConfigRequest* request,
                       api::ModelConfigResponse* response) override {
    const auto model = parts_.repository.Find(request->name(), request->version());
    if (model.ok()) FillConfig(**model, *response->mutable_config());
    return Reply(context, model.status());
  }

  Reactor* ModelInfer(Context* context, const api::ModelInferRequest* request,
                      api::ModelInferResponse* response) override {
    auto model = parts_.repository.Find(request->model_name(), request->model_version());
    if (!model.ok()) {
      parts_.observer.RequestUnrouted(model.status().code());
      return Reply(context, model.status());
    }
    Reactor* reactor = context->DefaultReactor();
    StartInfer(
        {request, response, parts_.max_request_bytes, [context] { return CheckWanted(*context); },
         [reactor](const absl::Status& status) { reactor->Finish(ToGrpc(status)); }},
        *std::move(model), parts_.scheduler);
    return reactor;
  }

  Reactor* RepositoryIndex(Context* context, const api::RepositoryIndexRequest* request,
                           api::RepositoryIndexResponse* response) override {
    if (!request->repository_name().empty()) {
      return Reply(context, Invalid("there is one repository; leave repository_name empty"));
    }
    for (const ModelStatus& status : parts_.repository.Index()) {
      if (request->ready() && status.state != "READY") continue;
      auto& model = *response->add_models();
      model.set_name(status.name);
      model.set_version(status.version);
      model.set_state(status.state);
      model.set_reason(status.reason);
    }
    return Reply(context);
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
    absl::Status status = (parts_.repository.*action)(name);
    parts_.models_changed();
    return status;
  }

  const ServiceParts parts_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeInferenceService(ServiceParts parts) {
  return std::make_unique<InferenceService>(std::move(parts));
}

}  // namespace fenc
