#include <cstdlib>

#include <spdlog/spdlog.h>

#include "base/container_limits.h"
#include "base/status.h"
#include "server/commands.h"

namespace fenc {

absl::StatusOr<Engine> StartEngine(const Options& options) {
  // By default a kernel is loaded at its first launch, which allocates and may synchronise.
  setenv("CUDA_MODULE_LOADING", "EAGER", /*replace=*/0);  // NOLINT(concurrency-mt-unsafe)
  EngineOptions wanted{.device = options.device, .cuda = options.cuda};
  wanted.cuda.pool_bytes_name = "--cuda-memory-pool-byte-size";
  wanted.cuda.sleeps_while_waiting = true;  // A spinning core would mislead a CPU autoscaler.
  Engine engine(wanted);
  FENC_RETURN_IF_ERROR(Annotate(engine.Start(), "--device cuda"));
  const Runtime& runtime = engine.runtime();
  if (runtime.backends().cuda != nullptr) {
    spdlog::info("device: {}", runtime.backends().cuda->description());
  } else if (runtime.gpu_failure().ok()) {
    spdlog::info("device: cpu");
  } else {
    spdlog::info("device: cpu, as there is no usable GPU: {}",
                 std::string(runtime.gpu_failure().message()));
  }
  return engine;
}

PerDevice<int64_t> BudgetOf(const Options& options, const Backends& backends) {
  const std::optional<GpuUsage> gpu =
      backends.cuda != nullptr ? backends.cuda->Usage() : std::nullopt;
  return {options.memory_budget.cpu.value_or(AvailableMemory() / 100 * 70),
          options.memory_budget.cuda.value_or(gpu ? (gpu->total_bytes - gpu->used_bytes) / 100 * 95
                                                  : INT64_MAX)};
}

}  // namespace fenc
