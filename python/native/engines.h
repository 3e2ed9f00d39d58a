// The engines and threads that a process's models share. They last as long as the process, so that
// nothing waits for a thread at exit, or in the child of a fork.
#pragma once

#include <optional>

#include "base/thread_pool.h"
#include "engine/engine.h"

namespace fenc::python {

// Both need the GIL.
Engine EngineFor(std::optional<Device> device, int gpu, std::optional<int> cores,
                 std::optional<int64_t> pool_bytes);
ThreadPool& ThreadsFor(int count);

// Using a GPU makes it the thread's current one, for PyTorch too. This puts the caller's back.
class KeepCurrentGpu {
 public:
  explicit KeepCurrentGpu(bool may_use_gpu);
  KeepCurrentGpu(const KeepCurrentGpu&) = delete;
  KeepCurrentGpu& operator=(const KeepCurrentGpu&) = delete;
  ~KeepCurrentGpu();

 private:
  bool restores_ = false;
  void* context_ = nullptr;
};

}  // namespace fenc::python
