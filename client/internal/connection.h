// What stands behind a Client: gives each attempt an endpoint, and retries within the deadline.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <google/protobuf/message_lite.h>

#include "client/client.h"
#include "client/internal/address.h"
#include "client/internal/endpoint.h"

namespace fenc::client {

class Client::Connection : public std::enable_shared_from_this<Connection> {
 public:
  using Message = google::protobuf::MessageLite;

  Connection(ClientOptions options, const std::vector<internal::Address>& addresses,
             const internal::Credentials& credentials);

  const ClientOptions& options() const { return options_; }

  // Gives the endpoint that answered.
  absl::StatusOr<const internal::Endpoint*> Call(const char* method, const Message& request,
                                                 Message& reply, const CallOptions& options) const {
    return Call(method, request, reply, options, options_.retry);
  }
  absl::StatusOr<const internal::Endpoint*> Call(const char* method, const Message& request,
                                                 Message& reply, const CallOptions& options,
                                                 const RetryOptions& retry) const;

  // For state that lives in one server.
  absl::Status CallOnlyServer(const char* method, const Message& request, Message& reply,
                              const CallOptions& options) const;

  void StartInfer(const InferRequest& request, InferCallback done,
                  const CallOptions& options) const;

  InferStream OpenStream(const CallOptions& options) const;

 private:
  class AsyncInfer;

  // Takes turns among the healthiest endpoints, avoiding the address that has just `failed`.
  const internal::Endpoint& Pick(const internal::Endpoint* failed = nullptr) const;

  ClientOptions options_;
  std::vector<internal::Endpoint> endpoints_;
  mutable std::atomic<size_t> turn_ = 0;
};

}  // namespace fenc::client
