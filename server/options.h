// The server's command line.
#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <variant>

#include "engine/runtime/backend.h"
#include "server/grpc/rpc_server.h"

namespace fenc {

struct Options {
  using Seconds = std::chrono::duration<double>;

  // What each model's fenc.yaml starts from.
  PlanOptions PlanFor(Device chosen) const {
    return {.device = chosen,
            .index = index,
            .also_on_cpu = !device && chosen == Device::kCuda,
            .strict_placement = strict_placement ? "--strict-placement" : ""};
  }

  std::filesystem::path repository;
  std::optional<Device> device;  // Nothing means auto.
  CudaOptions cuda;
  std::optional<IndexKind> index;
  std::optional<int> workers;

  PerDevice<std::optional<int64_t>> memory_budget;
  RequestLimits limits;
  QueueLimits queue;
  ListenerOptions listeners;
  SecretOptions secrets;
  RpcOptions rpc;
  std::optional<int> http_port;
  SharedMemoryOptions shared_memory;
  ListenAddress metrics;

  bool exit_on_error = true;
  bool strict_placement = false;
  Seconds poll_period{5};
  Seconds drain_delay{0};
  Seconds device_timeout{60};
  bool json_logs = false;

  bool check = false;
  bool json = false;
};

// The options; or an exit code, after printing the help, the version or what is wrong.
std::variant<Options, int> ParseOptions(int argc, const char* const* argv);

}  // namespace fenc
