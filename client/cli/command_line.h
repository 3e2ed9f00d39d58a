// The flags of the `fenc` command.
#pragma once

#include <functional>
#include <ostream>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "client/client.h"

namespace fenc::client {

struct Command {
  ClientOptions client;
  // The subcommand, bound to its arguments; or what prints the help or the version.
  std::function<absl::Status(const Client& client, std::ostream& out)> run;
};

// Any error is a mistake in usage.
absl::StatusOr<Command> ParseCommandLine(int argc, const char* const* argv);

}  // namespace fenc::client
