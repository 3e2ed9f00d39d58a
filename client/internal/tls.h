// Turns TlsOptions into gRPC's credentials, and a failed connection into advice.

#ifndef FENC_CLIENT_INTERNAL_TLS_H_
#define FENC_CLIENT_INTERNAL_TLS_H_

#include <memory>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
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
absl::string_view ConnectionAdvice(const TlsOptions& options, absl::string_view failure);

}  // namespace fenc::client::internal

#endif  // FENC_CLIENT_INTERNAL_TLS_H_
