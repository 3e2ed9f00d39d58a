// What an engine's models share: the back ends, and the executors that no call is using.
#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include <absl/status/statusor.h>

#include "engine/options.h"
#include "engine/runtime/executor.h"

namespace fenc {

// Safe for any number of threads.
class Runtime {
 public:
  explicit Runtime(const EngineOptions& options) : options_(options) {}

  // With back ends that are open already, such as a test's stand-ins.
  explicit Runtime(Backends backends) : backends_(std::move(backends)) {}

  // Opens the back ends, once. Every later call gives the same result.
  absl::Status Start();

  const EngineOptions& options() const { return options_; }

  // The rest may be used once Start has succeeded.

  const Backends& backends() const { return backends_; }
  int cores() const { return cores_; }
  // Why no GPU is used, although the options would have allowed one. Otherwise OK.
  const absl::Status& gpu_failure() const { return gpu_failure_; }

  // It is given back when the last copy goes, which must be before the runtime does.
  absl::StatusOr<std::shared_ptr<Executor>> BorrowExecutor(Device device);

 private:
  void Open();

  const EngineOptions options_;
  std::once_flag opened_;
  Backends backends_;
  int cores_ = 1;
  absl::Status gpu_failure_;

  std::mutex mutex_;
  // Those for the GPU are kept, as making or freeing one waits for the whole device.
  std::vector<std::unique_ptr<Executor>> idle_;
};

}  // namespace fenc
