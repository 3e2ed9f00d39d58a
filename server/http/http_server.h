// The HTTP listener, and the threads that serve its connections.
#pragma once

#include <memory>

#include <absl/status/statusor.h>

#include "server/serving/listen_address.h"
#include "server/serving/listener_parts.h"

namespace fenc {

class HttpServer {
 public:
  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const ListenAddress& address, int cores,
                                                           const ListenerParts& parts);

  // Stops listening and serves the requests in progress, so the scheduler must still be running.
  virtual ~HttpServer() = default;

  virtual int port() const = 0;
};

}  // namespace fenc
