#include "python/native/engines.h"

#include <dlfcn.h>
#include <unistd.h>

#include <map>
#include <tuple>

#include <nanobind/nanobind.h>

namespace fenc::python {
namespace {

// Only the driver's own interface can ask for a thread's context without making one.
struct Driver {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  int (*get_context)(void**) = Find<int(void**)>("cuCtxGetCurrent");
  int (*set_context)(void*) = Find<int(void*)>("cuCtxSetCurrent");

  template <typename Function>
  Function* Find(const char* name) const {
    return library != nullptr ? reinterpret_cast<Function*>(dlsym(library, name)) : nullptr;
  }
};

const Driver& TheDriver() {
  static const Driver driver;
  return driver;
}

// Runs Python's handlers of signals, such as that of Ctrl-C, and leaves any exception set.
bool IsInterrupted() {
  const nanobind::gil_scoped_acquire gil;
  return PyErr_CheckSignals() != 0;
}

}  // namespace

Engine EngineFor(std::optional<Device> device, int gpu, std::optional<int> cores,
                 std::optional<int64_t> pool_bytes) {
  static auto& engines = *new std::map<
      std::tuple<pid_t, std::optional<Device>, int, std::optional<int>, std::optional<int64_t>>,
      Engine>();
  // Here only image files pass through pinned memory.
  const CudaOptions cuda{.device = gpu,
                         .pool_bytes = pool_bytes,
                         .pinned_bytes = 128 << 20,
                         .pin_on_first_use = true,
                         .pool_bytes_name = "gpu_pool_bytes in fenc.load"};
  return engines
      .try_emplace({getpid(), device, gpu, cores, pool_bytes},
                   EngineOptions{device, cores, cuda, IsInterrupted})
      .first->second;
}

ThreadPool& ThreadsFor(int count) {
  static auto& pools = *new std::map<int, ThreadPool>();
  return pools.try_emplace(count, count - 1).first->second;
}

KeepCurrentGpu::KeepCurrentGpu(bool may_use_gpu)
    : restores_(may_use_gpu && TheDriver().library != nullptr) {
  // It fails before CUDA has started, and the thread then has none.
  if (restores_) TheDriver().get_context(&context_);
}

KeepCurrentGpu::~KeepCurrentGpu() {
  if (restores_) TheDriver().set_context(context_);
}

}  // namespace fenc::python
