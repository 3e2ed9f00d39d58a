// fenc-server: serves ONNX feature preprocessing over gRPC.

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include "server/commands.h"
#include "server/options.h"

int main(int argc, char** argv) {
  const std::variant<fenc::Options, int> parsed = fenc::ParseOptions(argc, argv);
  if (const int* exit_code = std::get_if<int>(&parsed)) return *exit_code;
  const auto& options = std::get<fenc::Options>(parsed);

  spdlog::set_default_logger(spdlog::stderr_color_mt("fenc"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %^%l%$ %v", spdlog::pattern_time_type::utc);

  const absl::Status status = options.check ? fenc::Check(options) : fenc::Serve(options);
  if (!status.ok()) spdlog::error("{}", std::string(status.message()));
  return status.ok() ? 0 : 1;
}
