#include "server/options.h"

#include <algorithm>
#include <iostream>
#include <string>

#include <CLI/CLI.hpp>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "base/container_limits.h"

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
                const std::string& help, double least = 0) {
  constexpr double kLongest = 86400;
  const auto set = [&target, flag, least](double seconds) {
    // Written so that NaN fails too.
    const bool in_range = seconds >= least && seconds <= kLongest;
    if (!in_range) {
      throw CLI::ValidationError(flag,
                                 absl::StrCat("expected ", least, " to ", kLongest, " seconds"));
    }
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
               "Refuse a model that needs ONNX Runtime, or that is for the GPU but has a node that "
               "must run on the CPU");
  app.add_flag("--check", options.check, "Load the models, print their plans, and exit");
  app.add_option_function<std::string>(
         "--format", [&](const std::string& text) { options.json = text == "json"; },
         "How --check prints (default text)")
      ->check(CLI::IsMember({"text", "json"}))
      ->needs("--check");
}

void AddServingFlags(CLI::App& app, Options& options) {
  const auto port = CLI::Range(0, 65535);
  app.add_option("--host", options.rpc.address.host, "The address that all the ports listen on")
      ->capture_default_str();
  app.add_option("--grpc-port", options.rpc.address.port, "0 takes any free port")
      ->default_val(8001)
      ->check(port);
  app.add_option("--http-port", options.http_port, "Serve HTTP too; 0 takes any free port")
      ->check(port);
  app.add_option("--unix-socket", options.rpc.unix_socket, "Serve gRPC on this socket too")
      ->type_name("PATH");
  app.add_option("--metrics-port", options.metrics.port, "0 takes any free port")
      ->default_val(8002)
      ->check(port);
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
  app.add_flag("--allow-model-control", options.listeners.allow_model_control,
               "Let clients load and unload models");
  app.add_flag("--allow-shared-memory", options.shared_memory.allowed,
               "Let clients register system and CUDA shared memory");
  app.add_option("--health-port", options.rpc.health_port,
                 "Serve gRPC's health checks on this port too, without TLS; 0 takes any free port")
      ->check(port);
  AddSeconds(app, "--exit-timeout-secs", options.listeners.exit_timeout,
             "How long calls in progress may take once it has stopped listening (default 20)");
  AddSeconds(app, "--max-connection-age-seconds", options.listeners.max_connection_age,
             "When clients are asked to connect again; 0 is never (default 300)");
  AddSeconds(app, "--device-timeout-seconds", options.device_timeout,
             "How long the GPU may take over a batch before health checks fail (default 60)", 1);
  app.add_option_function<std::string>(
         "--log-format", [&](const std::string& text) { options.json_logs = text == "json"; },
         "How the log is written (default text)")
      ->check(CLI::IsMember({"text", "json"}));
}

void AddLimitFlags(CLI::App& app, Options& options) {
  const auto add = [&](const char* flag, auto& target, int64_t most, const char* help) {
    app.add_option(flag, target, help)->capture_default_str()->check(CLI::Range(int64_t{1}, most));
  };
  constexpr int64_t kAny = int64_t{1} << 46;
  RequestLimits& limits = options.limits;
  limits.in_flight_bytes = std::min(limits.in_flight_bytes, AvailableMemory() / 4);
  add("--max-request-bytes", limits.request_bytes, 2000 << 20,
      "The most tensor data in one request");
  add("--max-reply-bytes", limits.reply_bytes, RequestLimits::kLargestReply,
      "The most tensor data in one reply");
  add("--max-request-pixels", limits.request_pixels, kAny,
      "The most pixels in one request's image files, by their headers");
  add("--max-intermediate-bytes", limits.intermediate_bytes, kMaxIntermediateBytes,
      "The most working memory on the host for one request");
  AddSeconds(app, "--max-work-seconds", limits.work,
             "The most that one request may ask of one core, by estimate (default 30)", 0.001);
  add("--max-in-flight-bytes", limits.in_flight_bytes, kAny,
      "The most host memory that all requests and unsent replies may hold");
  add("--max-queue-requests", options.queue.requests, INT32_MAX,
      "The most that may wait for each device");
  add("--max-streams", options.rpc.max_streams, INT32_MAX,
      "The most inference streams that may be open");
  add("--host-memory-budget-bytes", options.memory_budget.cpu, kAny,
      "The most host memory for models, one that is loading included (default: 70% of the "
      "container's)");
  add("--cuda-memory-budget-bytes", options.memory_budget.cuda, kAny,
      "The most GPU memory for models (default: 95% of what is free)");
  add("--max-shared-memory-bytes", options.shared_memory.max_bytes, kAny,
      "The most in all registered regions together");
}

void AddSecurityFlags(CLI::App& app, SecretOptions& options) {
  auto* certificate = app.add_option("--grpc-server-cert", options.tls.certificate,
                                     "Use TLS, with this PEM certificate chain");
  auto* key = app.add_option("--grpc-server-key", options.tls.key, "Its PEM key");
  auto* roots =
      app.add_option("--grpc-root-cert", options.tls.client_roots,
                     "Use mutual TLS: clients need a certificate from these PEM authorities");
  auto* tokens = app.add_option("--auth-token-file", options.token_file,
                                "Calls need a bearer token from this file, which has one a line");
  certificate->needs(key);
  key->needs(certificate);
  roots->needs(certificate);
  // An empty path, as from an unset variable, must not turn a protection off.
  const auto is_given = [](const std::string& path) {
    return path.empty() ? "the path is empty" : "";
  };
  for (CLI::Option* file : {certificate, key, roots, tokens})
    file->type_name("FILE")->check(is_given);
  // Triton's switches are accepted, but must agree with the files.
  for (const auto& [flag, file] :
       {std::pair{"--grpc-use-ssl", certificate}, {"--grpc-use-ssl-mutual", roots}}) {
    const auto check = [flag = flag, file = file](bool wanted) {
      if (wanted == (file->count() > 0)) return;
      throw CLI::ValidationError(
          flag, (wanted ? "it needs " : "it is false, but there is a ") + file->get_name());
    };
    app.add_option_function<bool>(flag, check, "Implied by " + file->get_name())
        ->type_name("true|false");
  }
}

}  // namespace

std::variant<Options, int> ParseOptions(int argc, const char* const* argv) {
  Options options;
  CLI::App app("Serves ONNX feature preprocessing over gRPC and HTTP.", "fenc-server");
  app.set_version_flag("--version", "fenc-server " FENC_VERSION "\nBuilt with " FENC_LIBRARIES);
  app.add_flag_callback(
         "--list-operators",
         [] {
           std::cout << DescribeOperators();
           throw CLI::Success();
         },
         "Print the supported operators and exit")
      ->trigger_on_parse();  // Before --model-repository is found to be missing.
  AddModelFlags(app, options);
  AddServingFlags(app, options);
  AddLimitFlags(app, options);
  AddSecurityFlags(app, options.secrets);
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
