// The `fenc` command: runs a subcommand and turns its outcome into a message and an exit code.

#include <cstdlib>
#include <iostream>
#include <new>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/strings/str_cat.h>

#include "client/cli/command_line.h"
#include "client/cli/terminal.h"
#include "client/client.h"

namespace fenc::client {
namespace {

constexpr int kExitFailure = 1;
constexpr int kExitUsage = 2;

int Fail(int exit_code, std::string_view message) {
  std::cerr << "fenc: " << Printable(message) << '\n';
  return exit_code;
}

int Run(int argc, const char* const* argv) {
  // gRPC would log each failed handshake, which the one error already reports.
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has started.
  setenv("GRPC_VERBOSITY", "NONE", /*overwrite=*/0);
  const absl::StatusOr<Command> command = ParseCommandLine(argc, argv);
  if (!command.ok()) return Fail(kExitUsage, command.status().message());
  const absl::StatusOr<Client> client = Client::Create(command->client);
  if (!client.ok()) return Fail(kExitUsage, client.status().message());

  const absl::Status status = command->run(*client, std::cout);
  if (absl::IsDeadlineExceeded(status)) {
    return Fail(kExitFailure, absl::StrCat(status.message(), "; raise --timeout-seconds"));
  }
  if (absl::IsUnauthenticated(status)) {
    return Fail(kExitFailure, absl::StrCat(status.message(), "; see --token-file"));
  }
  if (!status.ok()) return Fail(kExitFailure, status.message());
  if (!std::cout.flush()) return Fail(kExitFailure, "cannot write to standard output");
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace fenc::client

int main(int argc, char** argv) {
  try {
    return fenc::client::Run(argc, argv);
  } catch (const std::bad_alloc&) {
    return fenc::client::Fail(fenc::client::kExitFailure,
                              "out of memory; use a smaller batch or table");
  }
}
