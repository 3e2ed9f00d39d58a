#include <spdlog/spdlog.h>

#include "base/container_limits.h"
#include "base/status.h"
#include "server/commands.h"

namespace fenc {

absl::StatusOr<Backends> OpenBackends(const Options& options) {
  Backends backends{.cpu = MakeCpuBackend(AvailableCores())};
  if (options.device == Device::kCpu) {
    spdlog::info("device: cpu");
    return backends;
  }
  const absl::StatusOr<std::shared_ptr<Backend>> cuda = MakeCudaBackend(options.cuda);
  if (cuda.ok()) {
    backends.cuda = *cuda;
    spdlog::info("device: {}", backends.cuda->description());
  } else if (options.device == Device::kCuda) {
    return Annotate(cuda.status(), "--device cuda: no usable GPU");
  } else {
    spdlog::info("device: cpu, as there is no usable GPU: {}",
                 std::string(cuda.status().message()));
  }
  return backends;
}

PerDevice<int64_t> BudgetOf(const Options& options, const Backends& backends) {
  const std::optional<int64_t> free =
      backends.cuda != nullptr ? backends.cuda->FreeBytes() : std::nullopt;
  return {options.memory_budget.cpu.value_or(AvailableMemory() / 100 * 70),
          options.memory_budget.cuda.value_or(free ? *free / 100 * 95 : INT64_MAX)};
}

}  // namespace fenc
