// How a client and its servers prove who they are. All of a client's channels share one.
#pragma once

#include <memory>

#include <absl/status/statusor.h>

#include "client/client.h"
#include "client/internal/tls.h"
#include "client/internal/token.h"

namespace fenc::client::internal {

struct Credentials {
  TlsOptions tls;
  std::shared_ptr<grpc::ChannelCredentials> channel;
  std::shared_ptr<Token> token;  // Null if calls carry none.
};

absl::StatusOr<Credentials> LoadCredentials(const ClientOptions& options);

// A pipe can be read only once, so its token takes its place in the options.
absl::StatusOr<ClientOptions> WithPipedTokenRead(ClientOptions options);

}  // namespace fenc::client::internal
