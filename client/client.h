// A connection to a fenc server, or to another server of the Open Inference Protocol.

#ifndef FENC_CLIENT_CLIENT_H_
#define FENC_CLIENT_CLIENT_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/infer.h"
#include "client/model.h"

namespace fenc::client {

// Option and request structs gain members only at their end, with defaults that change nothing.

struct ClientOptions {
  std::string address = "127.0.0.1:8001";     // HOST:PORT, with an IPv6 host in brackets.
  absl::Duration timeout = absl::Minutes(1);  // For each call; may be infinite.
};

struct CallOptions {
  std::optional<absl::Duration> timeout;  // Replaces the client's.
};

// Safe to call from many threads at once. Copies share one connection.
// An error from the server keeps its gRPC code; a malformed reply is INTERNAL.
class Client {
 public:
  // Only checks the options: the first call connects, and later ones reconnect when they must.
  static absl::StatusOr<Client> Create(const ClientOptions& options = {});

  absl::StatusOr<bool> Live(const CallOptions& options = {}) const;
  absl::StatusOr<bool> Ready(const CallOptions& options = {}) const;
  absl::StatusOr<bool> ModelReady(const ModelId& model, const CallOptions& options = {}) const;

  // Every model in the server's repository, ready or not.
  absl::StatusOr<std::vector<ModelStatus>> Models(const CallOptions& options = {}) const;

  absl::StatusOr<ModelDescription> Describe(const ModelId& model,
                                            const CallOptions& options = {}) const;

  absl::StatusOr<InferResult> Infer(const InferRequest& request,
                                    const CallOptions& options = {}) const;

 private:
  class Connection;

  explicit Client(std::shared_ptr<const Connection> connection);

  std::shared_ptr<const Connection> connection_;
};

}  // namespace fenc::client

#endif  // FENC_CLIENT_CLIENT_H_
