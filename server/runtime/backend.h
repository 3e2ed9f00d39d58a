// The contract between the executor and a device: memory, and streams that run steps.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include <absl/status/statusor.h>

#include "kernels/core/host_buffer.h"
#include "kernels/core/step.h"
#include "server/plan/plan.h"

namespace fenc {

// Memory on a back end's device, given back when the last copy goes. It must not outlive the back
// end.
using DeviceMemory = std::shared_ptr<std::byte>;

// An ordered queue of work, for one thread at a time. Errors are kept until Wait.
class Stream {
 public:
  virtual ~Stream() = default;

  // The host's bytes have been read when this returns.
  virtual void CopyFromHost(void* to, const void* from, int64_t bytes) = 0;
  // The host's bytes have been written when Wait returns.
  virtual void CopyToHost(void* to, const void* from, int64_t bytes) = 0;
  virtual void CopyOnDevice(void* to, const void* from, int64_t bytes) = 0;
  virtual void Zero(void* to, int64_t bytes) = 0;
  virtual void Run(const Step& step, const StepArgs& args) = 0;

  // Waits for this stream alone.
  virtual absl::Status Wait() = 0;

  // The cudaStream_t, for code that orders or times its own work with this stream's. Else null.
  virtual void* native_handle() const { return nullptr; }
};

class Backend {
 public:
  virtual ~Backend() = default;

  // For people, such as "cuda:0 (NVIDIA H100 80GB HBM3)".
  virtual std::string description() const = 0;

  // For data that lasts as long as a model. Neither this nor freeing belongs on the request path.
  virtual absl::StatusOr<DeviceMemory> Upload(const HostBuffer& data) = 0;

  // For one request. It may wait for others to give theirs back.
  virtual absl::StatusOr<DeviceMemory> Borrow(int64_t bytes) = 0;

  virtual absl::StatusOr<std::unique_ptr<Stream>> NewStream() = 0;
};

// `cuda` is null in a server without a GPU.
using Backends = PerDevice<std::shared_ptr<Backend>>;

std::shared_ptr<Backend> MakeCpuBackend();

struct CudaOptions {
  int device = 0;
  std::optional<int64_t> pool_bytes;  // By default 2 GiB, or a quarter of what is free if less.
};

// Needs no GPU. The first call loads the library.
bool HasCudnn();

// The error says why there is no usable GPU.
absl::StatusOr<std::shared_ptr<Backend>> MakeCudaBackend(const CudaOptions& options);

}  // namespace fenc
