#include "server/rpc/rpc_server.h"

#include <algorithm>
#include <utility>

#include <grpc/grpc.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/generic/async_generic_service.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <spdlog/spdlog.h>

#include "kernels/core/status_macros.h"
#include "proto/health.pb.h"
#include "server/rpc/channel_settings.h"
#include "server/rpc/service.h"
#include "server/rpc/unix_socket.h"

namespace fenc {
namespace {

// For reflection.
constexpr int kMostBlockedThreads = 64;
constexpr int kAgedConnectionGraceMs = 3'600'000;
constexpr int kMostProbeBytes = 4096;

// gRPC holds a message before fenc sees it. Past its quota it cancels calls, so the quota is well
// above what fenc's own limits, which refuse politely, let in.
void SetQuota(const RequestLimits& limits, grpc::ServerBuilder& builder) {
  grpc::ResourceQuota quota;
  quota.Resize(limits.in_flight_bytes +
               int64_t{8} * std::max(limits.request_bytes, RequestLimits::kUsualRequest));
  quota.SetMaxThreads(kMostBlockedThreads);
  builder.SetResourceQuota(quota);
}

// Reflection's streams cannot be asked for a token, and each holds a thread. Linking its library is
// enough to add it to every server.
class WithoutReflection final : public grpc::ServerBuilderOption {
  void UpdateArguments(grpc::ChannelArguments* /*arguments*/) override {}
  void UpdatePlugins(std::vector<std::unique_ptr<grpc::ServerBuilderPlugin>>* plugins) override {
    std::erase_if(*plugins,
                  [](const auto& plugin) { return plugin->name() == "proto_server_reflection"; });
  }
};

void LogIfNew(const absl::Status& problem, absl::Status& last, const char* consequence) {
  if (std::exchange(last, problem) != problem && !problem.ok())
    spdlog::error("{}; {}", std::string(problem.message()), consequence);
}

}  // namespace

RpcServer::RpcServer(const RpcOptions& options, Health& health)
    : options_(options),
      health_(health),
      tokens_(options.token_file),
      streams_(options.max_streams) {}

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(const RpcOptions& options,
                                                            const InferParts& parts,
                                                            Health& health) {
  // Never released: the last release may wait ten seconds for one of gRPC's idle threads.
  grpc_init();
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  // Links the schema in: gRPC's own health service has none for reflection to show.
  static_cast<void>(grpc::health::v1::HealthCheckRequest::descriptor());

  std::unique_ptr<RpcServer> self(new RpcServer(options, health));
  FENC_RETURN_IF_ERROR(CheckTlsFiles(options.tls));
  FENC_RETURN_IF_ERROR(self->tokens_.Read());
  if (self->tokens_.required() && options.tls.certificate.empty())
    spdlog::warn("without --grpc-server-cert, bearer tokens cross the network in the clear");
  FENC_RETURN_IF_ERROR(self->Listen(parts));
  if (options.health_port) FENC_RETURN_IF_ERROR(self->ListenForProbes());
  return self;
}

absl::Status RpcServer::Listen(const InferParts& parts) {
  service_ =
      MakeInferenceService({parts, streams_, health_, tokens_, options_.allow_model_control});
  grpc::ServerBuilder builder;
  ConfigureChannels(parts.admission.limits().request_bytes, builder);
  SetQuota(parts.admission.limits(), builder);
  if (options_.max_connection_age.count() > 0) {
    builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_GRACE_MS, kAgedConnectionGraceMs);
    builder.AddChannelArgument(
        GRPC_ARG_MAX_CONNECTION_AGE_MS,
        static_cast<int>(
            std::chrono::ceil<std::chrono::milliseconds>(options_.max_connection_age).count()));
  }
  if (tokens_.required()) builder.SetOption(std::make_unique<WithoutReflection>());
  const auto credentials = MakeCredentials(options_.tls);
  builder.AddListeningPort(options_.address.ToString(), credentials, &port_);
  if (!options_.unix_socket.empty()) {
    FENC_RETURN_IF_ERROR(CheckUnixSocket(options_.unix_socket));
    builder.AddListeningPort(UriOfUnixSocket(options_.unix_socket), credentials);
  }
  builder.RegisterService(service_.get());
  server_ = builder.BuildAndStart();
  if (server_ == nullptr) return options_.address.ExplainFailure("--grpc-port");
  health_.PublishTo(*server_->GetHealthCheckService());
  return absl::OkStatus();
}

absl::Status RpcServer::ListenForProbes() {
  const ListenAddress address{options_.address.host, *options_.health_port};
  grpc::ServerBuilder builder;
  ConfigureChannels(0, builder);
  builder.SetMaxReceiveMessageSize(kMostProbeBytes);
  builder.SetOption(std::make_unique<WithoutReflection>());
  builder.AddListeningPort(address.ToString(), grpc::InsecureServerCredentials(), &health_port_);
  // gRPC starts no server that has only its own health service. This one has no methods.
  static auto& nothing_else = *new grpc::CallbackGenericService();
  builder.RegisterCallbackGenericService(&nothing_else);
  probe_server_ = builder.BuildAndStart();
  if (probe_server_ == nullptr) return address.ExplainFailure("--health-port");
  health_.PublishTo(*probe_server_->GetHealthCheckService());
  return absl::OkStatus();
}

RpcServer::~RpcServer() {
  health_.Withdraw();
  streams_.CloseAll();
  const auto now = std::chrono::system_clock::now();
  if (server_ != nullptr)
    server_->Shutdown(now + std::chrono::ceil<std::chrono::milliseconds>(options_.exit_timeout));
  if (probe_server_ != nullptr) probe_server_->Shutdown(now);
  server_.reset();
}

void RpcServer::RereadSecrets() {
  LogIfNew(tokens_.Read(), token_problem_, "the earlier tokens stay");
  LogIfNew(CheckTlsFiles(options_.tls), tls_problem_,
           "new connections may fail until it is mended");
}

}  // namespace fenc
