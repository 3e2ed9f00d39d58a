#include "server/rpc/rpc_server.h"

#include <chrono>

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include "kernels/core/status_macros.h"
#include "proto/health.pb.h"
#include "server/rpc/channel_settings.h"
#include "server/rpc/service.h"
#include "server/rpc/unix_socket.h"

namespace fenc {
namespace {

constexpr auto kShutdownGrace = std::chrono::seconds(20);

}  // namespace

RpcServer::RpcServer(const Repository& repository) : repository_(repository) {}

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(const RpcOptions& options,
                                                            Repository& repository,
                                                            Scheduler& scheduler, Regions& regions,
                                                            ServerObserver& observer) {
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  // Links the schema in: gRPC's own health service has none for reflection to show.
  grpc::health::v1::HealthCheckRequest::descriptor();

  std::unique_ptr<RpcServer> self(new RpcServer(repository));
  self->service_ =
      MakeInferenceService({{repository, scheduler, regions, observer, options.max_request_bytes},
                            self->streams_,
                            options.allow_model_control,
                            [server = self.get()] { return server->Ready(); },
                            [server = self.get()] { server->UpdateReadiness(); }});
  grpc::ServerBuilder builder;
  ConfigureChannels(options.max_request_bytes, builder);
  builder.AddListeningPort(options.address.ToString(), grpc::InsecureServerCredentials(),
                           &self->port_);
  if (!options.unix_socket.empty()) {
    FENC_RETURN_IF_ERROR(CheckUnixSocket(options.unix_socket));
    builder.AddListeningPort(UriOfUnixSocket(options.unix_socket),
                             grpc::InsecureServerCredentials());
  }
  builder.RegisterService(self->service_.get());
  {
    const std::lock_guard lock(self->mutex_);
    self->server_ = builder.BuildAndStart();
  }
  if (self->server_ == nullptr) return options.address.ExplainFailure("--grpc-port");
  self->UpdateReadiness();
  self->server_->GetHealthCheckService()->SetServingStatus("liveness", true);
  return self;
}

RpcServer::~RpcServer() {
  streams_.CloseAll();
  if (server_ != nullptr) server_->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
  server_.reset();
}

void RpcServer::UpdateReadiness() {
  const std::lock_guard lock(mutex_);
  for (const char* name : {"", "readiness"}) {
    server_->GetHealthCheckService()->SetServingStatus(name, Ready());
  }
}

void RpcServer::Drain() {
  draining_ = true;
  UpdateReadiness();
}

}  // namespace fenc
