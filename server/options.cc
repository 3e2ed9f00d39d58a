#include "server/options.h"

#include <iostream>
#include <string>

#include <CLI/CLI.hpp>
#include <absl/strings/numbers.h>

namespace fenc {
namespace {

constexpr int kUsageError = 2;

void SetDevice(const std::string& text, Options& options) {
  if (text == "auto") return;
  options.device = text == "cpu" ? Device::kCpu : Device::kCuda;
  if (text == "cpu" || text == "cuda") return;
  if (!text.starts_with("cuda:") || !absl::SimpleAtoi(text.substr(5), &options.cuda.device) ||
      options.cuda.device < 0) {
    throw CLI::ValidationError("--device", text + " is not one of auto, cpu, cuda, cuda:N");
  }
}

void AddSeconds(CLI::App& app, const std::string& flag, Options::Seconds& target,
                const std::string& help) {
  constexpr double kLongest = 86400;
  const auto set = [&target, flag](double seconds) {
    // Written so that NaN fails too.
    const bool in_range = seconds >= 0 && seconds <= kLongest;
    if (!in_range) throw CLI::ValidationError(flag, "expected 0 to 86400 seconds");
    target = Options::Seconds(seconds);
  };
  app.add_option_function<double>(flag, set, help)->type_name("SECONDS");
}

void AddModelFlags(CLI::App& app, Options& options) {
  app.add_option("--model-repository", options.repository,
                 "A folder of NAME/VERSION/model.onnx or NAME.onnx, or one .onnx file")
      ->type_name("PATH")
      ->required();
  app.add_option_function<std::string>(
         "--device", [&](const std::string& text) { SetDevice(text, options); },
         "Where models run; auto, the default, uses a GPU for the requests that repay it")
      ->type_name("auto|cpu|cuda[:N]");
  app.add_option_function<std::string>(
         "--index",
         [&](const std::string& text) {
           if (text == "sorted") options.index = IndexKind::kSorted;
           if (text == "hash") options.index = IndexKind::kHash;
         },
         "How tables are searched; auto, the default, is sorted on the GPU and hash on the CPU")
      ->check(CLI::IsMember({"auto", "sorted", "hash"}));
  app.add_option("--exit-on-error", options.exit_on_error,
                 "Whether a model that fails at start-up ends the server (default true)")
      ->type_name("true|false");
  AddSeconds(app, "--poll-seconds", options.poll_period,
             "How often the repository is scanned for changes; 0 is never (default 5)");
  app.add_flag("--strict-placement", options.strict_placement,
               "Refuse a model that is for the GPU but has a node that must run on the CPU");
  app.add_flag("--check", options.check, "Load the models, print their plans, and exit");
  app.add_option_function<std::string>(
         "--format", [&](const std::string& text) { options.json = text == "json"; },
         "How --check prints (default text)")
      ->check(CLI::IsMember({"text", "json"}))
      ->needs("--check");
}

void AddServingFlags(CLI::App& app, Options& options) {
  const auto port = CLI::Range(0, 65535);
  app.add_option("--host", options.rpc.address.host, "The address that both ports listen on")
      ->capture_default_str();
  app.add_option("--grpc-port", options.rpc.address.port, "0 takes any free port")
      ->default_val(8001)
      ->check(port);
  app.add_option("--unix-socket", options.rpc.unix_socket, "Serve gRPC on this socket too")
      ->type_name("PATH");
  app.add_option("--metrics-port", options.metrics.port, "0 takes any free port")
      ->default_val(8002)
      ->check(port);
  app.add_option("--max-request-bytes", options.rpc.max_request_bytes,
                 "The most tensor data in one request")
      ->capture_default_str()
      ->check(CLI::Range(1, 2000 << 20));
  app.add_option("--workers", options.workers,
                 "Batches run at once on each device (default: 4 on a GPU, and one for each core)")
      ->check(CLI::Range(1, 1024));
  app.add_option("--cuda-memory-pool-byte-size", options.cuda.pool_bytes,
                 "GPU memory set aside for requests (default 2 GiB, or a quarter of what is free)")
      ->check(CLI::Range(int64_t{1} << 20, int64_t{1} << 40));
  app.add_option("--pinned-memory-pool-byte-size", options.cuda.pinned_bytes,
                 "Pinned host memory for requests to a GPU and their replies")
      ->capture_default_str()
      ->check(CLI::Range(int64_t{1} << 10, int64_t{1} << 40));
  AddSeconds(app, "--drain-delay-seconds", options.drain_delay,
             "How long to go on serving, unready, after SIGTERM (default 0)");
  app.add_flag("--allow-model-control", options.rpc.allow_model_control,
               "Let clients load and unload models");
  app.add_flag("--allow-shared-memory", options.shared_memory.allowed,
               "Let clients register system and CUDA shared memory");
  app.add_option("--max-shared-memory-bytes", options.shared_memory.most_bytes,
                 "The most in all registered regions together")
      ->capture_default_str()
      ->check(CLI::Range(int64_t{1}, int64_t{1} << 46));
}

}  // namespace

std::variant<Options, int> ParseOptions(int argc, const char* const* argv) {
  Options options;
  CLI::App app("Serves ONNX feature preprocessing over gRPC.", "fenc-server");
  app.set_version_flag("--version", "fenc-server " FENC_VERSION);
  app.add_flag_callback(
      "--list-operators",
      [] {
        std::cout << DescribeOperators();
        throw CLI::Success();
      },
      "Print the supported operators and exit");
  AddModelFlags(app, options);
  AddServingFlags(app, options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageError;
  }
  std::erase_if(options.rpc.address.host, [](char c) { return c == '[' || c == ']'; });
  options.metrics.host = options.rpc.address.host;
  return options;
}

}  // namespace fenc
