// fenc-server: serves ONNX feature preprocessing over gRPC.

#include <spdlog/spdlog.h>

#include "server/commands.h"
#include "server/logging.h"
#include "server/options.h"

int main(int argc, char** argv) {
  const std::variant<fenc::Options, int> parsed = fenc::ParseOptions(argc, argv);
  if (const int* exit_code = std::get_if<int>(&parsed)) return *exit_code;
  const auto& options = std::get<fenc::Options>(parsed);

  fenc::StartLogging(options.json_logs);
  const absl::Status status = options.check ? fenc::Check(options) : fenc::Serve(options);
  if (!status.ok()) spdlog::error("{}", std::string(status.message()));
  return status.ok() ? 0 : 1;
}
