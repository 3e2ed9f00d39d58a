// Turns TlsOptions into gRPC's credentials, and a failed connection into advice.
#pragma once

#include <memory>
#include <string_view>

#include <absl/status/statusor.h>

#include "client/client.h"

namespace grpc {
class ChannelCredentials;
}  // namespace grpc

namespace fenc::client::internal {

bool UsesTls(const TlsOptions& options);

// Plaintext, unless the options ask for TLS.
absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> ChannelCredentialsFor(
    const TlsOptions& options);

// What to check, after gRPC failed to connect with the message `failure`.
std::string_view ConnectionAdvice(const TlsOptions& options, std::string_view failure);

}  // namespace fenc::client::internal
