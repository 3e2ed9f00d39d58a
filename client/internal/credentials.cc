#include "client/internal/credentials.h"

#include <string>
#include <utility>

#include "base/status.h"
#include "client/internal/file_start.h"

namespace fenc::client::internal {

absl::StatusOr<Credentials> LoadCredentials(const ClientOptions& options) {
  Credentials credentials{.tls = options.tls};
  FENC_ASSIGN_OR_RETURN(credentials.channel, ChannelCredentialsFor(options.tls));
  if (!options.token_file.empty()) {
    if (!options.token.empty()) return Invalid("give a token or a token file, not both");
    FENC_ASSIGN_OR_RETURN(std::string token, ReadToken(options.token_file));
    credentials.token = std::make_shared<Token>(std::move(token), options.token_file);
  } else if (!options.token.empty()) {
    FENC_RETURN_IF_ERROR(CheckToken(options.token));
    credentials.token = std::make_shared<Token>(options.token, "");
  }
  return credentials;
}

absl::StatusOr<ClientOptions> WithPipedTokenRead(ClientOptions options) {
  if (options.token.empty() && !options.token_file.empty() && !IsRegularFile(options.token_file)) {
    FENC_ASSIGN_OR_RETURN(options.token, ReadToken(options.token_file));
    options.token_file.clear();
  }
  return options;
}

}  // namespace fenc::client::internal
