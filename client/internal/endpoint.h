// A gRPC channel to one address: its settings and the wording of its failures.
#pragma once

#include <memory>
#include <string>

#include <absl/status/status.h>
#include <absl/time/time.h>

#include "client/internal/address.h"
#include "client/internal/credentials.h"

namespace grpc {
class Channel;
class ClientContext;
class Status;
}  // namespace grpc

namespace fenc::client::internal {

// What to do with a name that has several addresses.
enum class Balancing { kRoundRobin, kFirstAddress };

// Copies share the channel. No other Endpoint shares its connections.
class Endpoint {
 public:
  enum class Health { kConnected, kConnecting, kUnreachable };  // Best first.

  Endpoint(const Address& address, Balancing balancing, Credentials credentials);

  const std::string& address() const { return address_; }
  const std::shared_ptr<grpc::Channel>& channel() const { return channel_; }

  // Adds the token, if there is one.
  void Authorize(grpc::ClientContext& call) const;

  // Starts to connect, if nothing has yet.
  Health CheckHealth() const;
  absl::Status Connect(absl::Duration timeout) const;

  // Words a failed call for the user.
  absl::Status CallError(const grpc::Status& status, absl::Duration timeout) const;
  // Blames the server for a reply that failed validation with `problem`.
  absl::Status MalformedReplyError(const absl::Status& problem) const;

 private:
  std::string address_;
  Credentials credentials_;
  std::shared_ptr<grpc::Channel> channel_;
};

}  // namespace fenc::client::internal
