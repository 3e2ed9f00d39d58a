// A connection to a fenc server, or to another server of the Open Inference Protocol.
#pragma once

#include <future>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include "client/infer.h"
#include "client/model.h"
#include "client/shared_memory.h"
#include "client/stream.h"

namespace fenc::client {

// Option and request structs gain members only at their end, with defaults.

// Only UNAVAILABLE is retried. The defaults wait over a second in all, which outlasts the time that
// a client takes to notice that a server is back.
struct RetryOptions {
  int max_attempts = 7;                                     // 1 turns retries off.
  absl::Duration initial_backoff = absl::Milliseconds(20);  // Doubles; each wait varies by 20%.
  absl::Duration max_backoff = absl::Seconds(1);
};

// Setting any member turns TLS on. The files are PEM, and are reread within a second of a change.
struct TlsOptions {
  bool enabled = false;
  std::string ca_cert_file;  // Who may vouch for the server; by default the system's CAs.
  std::string cert_file;     // With `key_file`, for a server that requires mutual TLS.
  std::string key_file;
  std::string server_name;  // The name in the server's certificate; by default the address's host.
};

struct ClientOptions {
  // HOST:PORT, with an IPv6 host in brackets, or unix:PATH; or several, with commas between.
  // Calls take turns among those that are up, and among all the addresses that a HOST has.
  std::string address = "127.0.0.1:8001";
  absl::Duration timeout = absl::Minutes(1);  // For each call, with its retries; may be infinite.
  int connections = 1;                        // To each address.
  RetryOptions retry;
  TlsOptions tls;
  std::string token;       // A bearer token for every call; or else
  std::string token_file;  // a file that holds one, and is reread when it changes.
};

struct CallOptions {
  std::optional<absl::Duration> timeout;  // Replaces the client's.
};

// Safe to call from many threads at once. Copies share their connections.
// An error from the server keeps its gRPC code; a malformed reply is INTERNAL.
class Client {
 public:
  // Only checks the options and their files: the first call connects, and later ones reconnect.
  static absl::StatusOr<Client> Create(const ClientOptions& options = {});

  const ClientOptions& options() const;

  absl::StatusOr<bool> Live(const CallOptions& options = {}) const;
  absl::StatusOr<bool> Ready(const CallOptions& options = {}) const;
  absl::StatusOr<bool> ModelReady(const ModelId& model, const CallOptions& options = {}) const;

  // Every model in the server's repository, ready or not.
  absl::StatusOr<std::vector<ModelStatus>> Models(const CallOptions& options = {}) const;

  absl::StatusOr<ModelDescription> Describe(const ModelId& model,
                                            const CallOptions& options = {}) const;

  absl::StatusOr<InferResult> Infer(const InferRequest& request,
                                    const CallOptions& options = {}) const;

  // Both return at once, with no further need of `request` or of this client.
  void InferAsync(const InferRequest& request, InferCallback done,
                  const CallOptions& options = {}) const;
  std::future<absl::StatusOr<InferResult>> InferAsync(const InferRequest& request,
                                                      const CallOptions& options = {}) const;

  // The stream stays with one server, and is not retried. The timeout is for each request.
  // With several addresses, this waits until one of them is connected.
  InferStream OpenStream(const CallOptions& options = {}) const;

  // An empty name asks for every model. With several servers, one of them answers.
  absl::StatusOr<std::vector<ModelStatistics>> Statistics(const ModelId& model = {},
                                                          const CallOptions& options = {}) const;

  // A region belongs to one server, so these fail on a client with a list of addresses.
  absl::Status RegisterSystemRegion(const SystemRegion& region,
                                    const CallOptions& options = {}) const;
  // `ipc_handle` is the bytes of the cudaIpcMemHandle_t.
  absl::Status RegisterCudaRegion(const CudaRegion& region, std::string_view ipc_handle,
                                  const CallOptions& options = {}) const;
  // An empty name is refused: to the server it means the regions of all its clients.
  absl::Status UnregisterSystemRegion(const std::string& name,
                                      const CallOptions& options = {}) const;
  absl::Status UnregisterCudaRegion(const std::string& name, const CallOptions& options = {}) const;
  // The regions of all the server's clients, by name.
  absl::StatusOr<std::vector<SystemRegion>> SystemRegions(const CallOptions& options = {}) const;
  absl::StatusOr<std::vector<CudaRegion>> CudaRegions(const CallOptions& options = {}) const;

 private:
  class Connection;

  explicit Client(std::shared_ptr<const Connection> connection);

  std::shared_ptr<const Connection> connection_;
};

}  // namespace fenc::client
