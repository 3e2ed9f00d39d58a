#include "engine/runtime/runtime.h"

#include "base/container_limits.h"
#include "base/status.h"

namespace fenc {

absl::Status Runtime::Start() {
  if (options_.cores && *options_.cores < 1)
    return Invalid("cores must be 1 or more, not ", *options_.cores);
  std::call_once(opened_, &Runtime::Open, this);
  return options_.device == Device::kCuda ? Annotate(gpu_failure_, "no usable GPU")
                                          : absl::OkStatus();
}

void Runtime::Open() {
  if (backends_.cpu != nullptr) return;
  cores_ = options_.cores.value_or(AvailableCores());
  backends_.cpu = MakeCpuBackend(cores_);
  if (options_.device == Device::kCpu) return;
  const absl::StatusOr<std::shared_ptr<Backend>> gpu = MakeCudaBackend(options_.cuda);
  gpu_failure_ = gpu.status();
  backends_.cuda = gpu.value_or(nullptr);
}

absl::StatusOr<std::shared_ptr<Executor>> Runtime::BorrowExecutor(Device device) {
  if (device == Device::kCpu) return Executor::Create({backends_.cpu});
  std::unique_ptr<Executor> executor;
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    executor = std::move(idle_.back());
    idle_.pop_back();
  }
  if (executor == nullptr) {
    FENC_ASSIGN_OR_RETURN(executor, Executor::Create(backends_));
  }
  return std::shared_ptr<Executor>(executor.release(), [this](Executor* used) {
    const std::lock_guard lock(mutex_);
    idle_.emplace_back(used);
  });
}

}  // namespace fenc
