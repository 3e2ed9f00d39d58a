// `fenc models`: lists the server's repository.
#pragma once

#include <ostream>

#include <absl/status/status.h>

#include "client/client.h"

namespace fenc::client {

absl::Status RunModels(const Client& client, std::ostream& out);

}  // namespace fenc::client
