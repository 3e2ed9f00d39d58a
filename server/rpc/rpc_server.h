// The gRPC listener, with the inference, health and reflection services.
#pragma once

#include <atomic>
#include <filesystem>
#include <memory>
#include <mutex>

#include <absl/status/statusor.h>

#include "server/batching/scheduler.h"
#include "server/models/repository.h"
#include "server/rpc/listen_address.h"
#include "server/rpc/open_streams.h"
#include "server/rpc/regions.h"

namespace grpc {
class Server;
class Service;
}  // namespace grpc

namespace fenc {

struct RpcOptions {
  ListenAddress address;
  std::filesystem::path unix_socket;  // Beside the address, unless it is empty.
  int max_request_bytes = 256 << 20;
  bool allow_model_control = false;
};

class RpcServer {
 public:
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(const RpcOptions& options,
                                                          Repository& repository,
                                                          Scheduler& scheduler, Regions& regions,
                                                          ServerObserver& observer);

  // Stops listening and waits for the calls in progress, so the scheduler must still be running.
  ~RpcServer();

  int port() const { return port_; }

  // Brings the health service into line with the repository.
  void UpdateReadiness();

  // From now on the server reports that it is not ready, but goes on serving.
  void Drain();

 private:
  explicit RpcServer(const Repository& repository);

  bool Ready() const { return !draining_ && repository_.Ready(); }

  const Repository& repository_;
  std::atomic<bool> draining_ = false;
  OpenStreams streams_;
  std::unique_ptr<grpc::Service> service_;
  std::mutex mutex_;  // Orders updates of the health service, and the first with start-up.
  std::unique_ptr<grpc::Server> server_;
  int port_ = 0;
};

}  // namespace fenc
