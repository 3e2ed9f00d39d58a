// `fenc models`: lists the server's repository.

#ifndef FENC_CLIENT_CLI_MODELS_COMMAND_H_
#define FENC_CLIENT_CLI_MODELS_COMMAND_H_

#include <ostream>

#include "absl/status/status.h"
#include "client/client.h"

namespace fenc::client {

absl::Status RunModels(const Client& client, std::ostream& out);

}  // namespace fenc::client

#endif  // FENC_CLIENT_CLI_MODELS_COMMAND_H_
