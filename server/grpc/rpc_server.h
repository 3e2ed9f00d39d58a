// The gRPC listeners, with the inference, health and reflection services.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include <absl/status/statusor.h>

#include "server/grpc/open_streams.h"
#include "server/grpc/tls.h"
#include "server/serving/listen_address.h"
#include "server/serving/listener_parts.h"

namespace grpc {
class Server;
class Service;
}  // namespace grpc

namespace fenc {

class OpenCalls;

struct RpcOptions {
  ListenAddress address;
  std::filesystem::path unix_socket;  // Beside the address, unless it is empty.
  std::optional<int> health_port;
  int max_streams = 1024;
};

class RpcServer {
 public:
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(const RpcOptions& options,
                                                          const ListenerParts& parts);

  // Stops listening and serves the calls in progress, so the scheduler must still be running.
  ~RpcServer();

  int port() const { return port_; }
  int health_port() const { return health_port_; }

  // After the certificates have been read again.
  absl::Status TakeCertificates() { return credentials_.Update(); }

  // Ends the calls whose replies are not being read, if others need their memory.
  void EndStuckCalls();

 private:
  RpcServer(const RpcOptions& options, const ListenerParts& parts);

  absl::Status Listen();
  absl::Status ListenForProbes();
  void WatchBacklog(const std::stop_token& stop);
  void AwaitCallsInProgress() const;

  const RpcOptions options_;
  const ListenerParts parts_;
  RpcCredentials credentials_;
  OpenStreams streams_;
  const std::unique_ptr<OpenCalls> calls_;
  std::vector<std::unique_ptr<grpc::Service>> services_;
  std::unique_ptr<grpc::Server> server_;
  std::unique_ptr<grpc::Server> probe_server_;
  int port_ = 0;
  int health_port_ = 0;
  std::jthread backlog_watcher_;
};

}  // namespace fenc
