// Every call is taken as raw bytes. Protobuf's objects can be thirty times the size of their
// message, so nothing is parsed until the token and the size have been checked.

#include "server/grpc/service.h"

#include <functional>

#include "base/status.h"
#include "proto/inference.grpc.pb.h"
#include "server/grpc/infer_stream.h"
#include "server/protocol/metadata.h"
#include "server/protocol/sizes.h"
#include "server/serving/blocking_calls.h"

namespace fenc {
namespace {

namespace api = inference;
using Bytes = grpc::ByteBuffer;
using Context = grpc::CallbackServerContext;
using Reactor = grpc::ServerUnaryReactor;
using Stubs = api::GRPCInferenceService;
using ServiceBase = Stubs::WithRawCallbackMethod_ModelInfer<
    Stubs::WithRawCallbackMethod_ModelStreamInfer<Stubs::Service>>;

enum class Kind : uint8_t {
  kProbe,  // It needs no token.
  kQuick,
  kBlocking,
};

absl::Status ParseSmall(const Bytes& bytes, google::protobuf::Message& request) {
  if (bytes.Length() > kMaxSmallRequestBytes) {
    return Invalid("the request has ", bytes.Length(),
                   " bytes, and only an inference may have more than ", kMaxSmallRequestBytes,
                   "; models come from the repository alone");
  }
  grpc::Slice whole;
  if (bytes.DumpToSingleSlice(&whole).ok() &&
      request.ParseFromArray(whole.begin(), static_cast<int>(whole.size())))
    return absl::OkStatus();
  return Invalid("the request is not a ", std::string(request.GetDescriptor()->name()));
}

class InferenceService final : public ServiceBase {
 public:
  InferenceService(const ListenerParts& parts, OpenStreams& streams)
      : parts_(parts),
        streams_(streams),
        repository_(parts.infer.repository),
        regions_(parts.infer.regions),
        authorise_([&tokens = parts.secrets.tokens()](const grpc::ServerContextBase& context) {
          return tokens.required() ? tokens.Check(MetadataOf(context, "authorization"))
                                   : absl::OkStatus();
        }) {
    AddQueries();
    AddRepositoryCalls();
    AddSharedMemoryCalls();
  }

  Reactor* ModelInfer(Context* context, const Bytes* request, Bytes* response) override {
    const absl::Status allowed = authorise_(*context);
    if (allowed.ok())
      return StartUnaryInfer(CallContext::Of(*context), *request, *response, parts_.infer);
    parts_.infer.observer.RequestUnrouted(allowed.code());
    Reactor* reactor = context->DefaultReactor();
    reactor->Finish(ToGrpc(allowed));
    return reactor;
  }

  StreamReactor* ModelStreamInfer(Context* context) override {
    return StartInferStream(CallContext::Of(*context), parts_.infer, streams_, authorise_);
  }

 private:
  using Handler = std::function<absl::Status(const Bytes& request, Bytes& response)>;

  void AddQueries() {
    Add<api::ServerLiveRequest, api::ServerLiveResponse>("ServerLive", Kind::kProbe,
                                                         [this](const auto&, auto& response) {
                                                           response.set_live(parts_.health.Live());
                                                           return absl::OkStatus();
                                                         });
    Add<api::ServerReadyRequest, api::ServerReadyResponse>(
        "ServerReady", Kind::kProbe, [this](const auto&, auto& response) {
          response.set_ready(parts_.health.Ready());
          return absl::OkStatus();
        });
    Add<api::ModelReadyRequest, api::ModelReadyResponse>(
        "ModelReady", Kind::kQuick, [this](const auto& request, auto& response) {
          response.set_ready(parts_.health.Live() &&
                             repository_.Find(request.name(), request.version()).ok());
          return absl::OkStatus();
        });
    Add<api::ServerMetadataRequest, api::ServerMetadataResponse>(
        "ServerMetadata", Kind::kQuick, [this](const auto&, auto& response) {
          FillServerMetadata(&regions_, response);
          return absl::OkStatus();
        });
    Add<api::ModelMetadataRequest, api::ModelMetadataResponse>(
        "ModelMetadata", Kind::kQuick, [this](const auto& request, auto& response) {
          return FillMetadata(repository_, request, response);
        });
    Add<api::ModelConfigRequest, api::ModelConfigResponse>(
        "ModelConfig", Kind::kQuick, [this](const auto& request, auto& response) {
          return FillConfig(repository_, request, *response.mutable_config());
        });
    Add<api::ModelStatisticsRequest, api::ModelStatisticsResponse>(
        "ModelStatistics", Kind::kQuick, [this](const auto& request, auto& response) {
          return FillStatistics(repository_, request, response);
        });
  }

  void AddRepositoryCalls() {
    Add<api::RepositoryIndexRequest, api::RepositoryIndexResponse>(
        "RepositoryIndex", Kind::kQuick, [this](const auto& request, auto& response) {
          return FillIndex(repository_, request, response);
        });
    Add<api::RepositoryModelLoadRequest, api::RepositoryModelLoadResponse>(
        "RepositoryModelLoad", Kind::kBlocking,
        [this](const auto& request, auto&) { return Control(request, &Repository::Load); });
    Add<api::RepositoryModelUnloadRequest, api::RepositoryModelUnloadResponse>(
        "RepositoryModelUnload", Kind::kBlocking,
        [this](const auto& request, auto&) { return Control(request, &Repository::Unload); });
  }

  void AddSharedMemoryCalls() {
    Add<api::SystemSharedMemoryStatusRequest, api::SystemSharedMemoryStatusResponse>(
        "SystemSharedMemoryStatus", Kind::kQuick, [this](const auto& request, auto& response) {
          return ListRegions(regions_, request.name(), response);
        });
    Add<api::SystemSharedMemoryRegisterRequest, api::SystemSharedMemoryRegisterResponse>(
        "SystemSharedMemoryRegister", Kind::kBlocking, [this](const auto& request, auto&) {
          return regions_.RegisterSystem(request.name(), request.key(), request.offset(),
                                         request.byte_size());
        });
    Add<api::SystemSharedMemoryUnregisterRequest, api::SystemSharedMemoryUnregisterResponse>(
        "SystemSharedMemoryUnregister", Kind::kBlocking, [this](const auto& request, auto&) {
          return regions_.Unregister(Regions::Kind::kSystem, request.name());
        });
    Add<api::CudaSharedMemoryStatusRequest, api::CudaSharedMemoryStatusResponse>(
        "CudaSharedMemoryStatus", Kind::kQuick, [this](const auto& request, auto& response) {
          return ListRegions(regions_, request.name(), response);
        });
    Add<api::CudaSharedMemoryRegisterRequest, api::CudaSharedMemoryRegisterResponse>(
        "CudaSharedMemoryRegister", Kind::kBlocking, [this](const auto& request, auto&) {
          return regions_.RegisterCuda(request.name(), request.raw_handle(), request.device_id(),
                                       request.byte_size());
        });
    Add<api::CudaSharedMemoryUnregisterRequest, api::CudaSharedMemoryUnregisterResponse>(
        "CudaSharedMemoryUnregister", Kind::kBlocking, [this](const auto& request, auto&) {
          return regions_.Unregister(Regions::Kind::kCuda, request.name());
        });
  }

  template <typename Request, typename Response, typename Answer>
  void Add(const char* method, Kind kind, Answer answer) {
    AddRaw(method, kind, [answer](const Bytes& in, Bytes& out) {
      Request request;
      Response response;
      FENC_RETURN_IF_ERROR(ParseSmall(in, request));
      FENC_RETURN_IF_ERROR(answer(request, response));
      const grpc::Slice slice(response.SerializeAsString());
      out = Bytes(&slice, 1);
      return absl::OkStatus();
    });
  }

  // This is what each of the generated WithRawCallbackMethod classes does for its one method.
  void AddRaw(const char* method, Kind kind, const Handler& handler) {
    const auto start = [this, kind, handler](Context* context, const Bytes* request,
                                             Bytes* response) {
      Reactor* reactor = context->DefaultReactor();
      CallContext::Of(*context).StartHandling();
      const auto run = [=, &handler] {
        const absl::Status answered = handler(*request, *response);
        CallContext::Of(*context).StartSending(static_cast<int64_t>(response->Length()));
        reactor->Finish(ToGrpc(answered));
      };
      absl::Status status = kind == Kind::kProbe ? absl::OkStatus() : authorise_(*context);
      if (status.ok() && kind == Kind::kBlocking) status = blocking_.Start(run);
      if (status.ok() && kind != Kind::kBlocking) run();
      if (!status.ok()) reactor->Finish(ToGrpc(status));
      return reactor;
    };
    const auto* service = api::ServerLiveRequest::descriptor()->file()->service(0);
    MarkMethodRawCallback(service->FindMethodByName(method)->index(),
                          new grpc::internal::CallbackUnaryHandler<Bytes, Bytes>(start));
  }

  template <typename Request>
  absl::Status Control(const Request& request,
                       absl::Status (Repository::*action)(const std::string&)) {
    std::vector<std::string> parameters;
    for (const auto& [key, value] : request.parameters()) parameters.push_back(key);
    // KServe's schema has the model's name in the field that Triton's gives to the repository.
    const std::string& name =
        request.model_name().empty() ? request.repository_name() : request.model_name();
    return parts_.Control(action, name, parameters);
  }

  const ListenerParts parts_;
  OpenStreams& streams_;
  Repository& repository_;
  Regions& regions_;
  const Authorise authorise_;
  BlockingCalls blocking_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeInferenceService(const ListenerParts& parts,
                                                    OpenStreams& streams) {
  return std::make_unique<InferenceService>(parts, streams);
}

}  // namespace fenc
