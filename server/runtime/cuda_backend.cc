#include <algorithm>
#include <cstdlib>

#include "kernels/core/checked.h"
#include "kernels/core/status_macros.h"
#include "kernels/cuda/cudnn.h"
#include "server/runtime/backend.h"
#include "server/runtime/cuda_stream.h"
#include "server/runtime/range_pool.h"

namespace fenc {
namespace {

constexpr int64_t kAlignment = 256;
constexpr int64_t kUsualPoolBytes = int64_t{2} << 30;

absl::StatusOr<DeviceMemory> Allocate(int device, int64_t bytes) {
  FENC_RETURN_IF_ERROR(FromCuda(cudaSetDevice(device)));
  void* memory = nullptr;
  FENC_RETURN_IF_ERROR(Annotate(FromCuda(cudaMalloc(&memory, std::max<int64_t>(bytes, 1))),
                                "cannot allocate ", bytes, " bytes of GPU memory"));
  return DeviceMemory(static_cast<std::byte*>(memory), [device](std::byte* allocated) {
    cudaSetDevice(device);
    cudaFree(allocated);
  });
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(int device, std::string name, const cuda::Chip& chip, DeviceMemory memory,
              int64_t pool_bytes)
      : device_(device),
        name_(std::move(name)),
        chip_(chip),
        memory_(std::move(memory)),
        pool_(pool_bytes) {}

  std::string description() const override {
    return absl::StrCat("cuda:", device_, " (", name_, ")");
  }

  absl::StatusOr<DeviceMemory> Upload(const HostBuffer& data) override {
    FENC_ASSIGN_OR_RETURN(DeviceMemory memory, Allocate(device_, data.size()));
    if (data.size() == 0) return memory;
    FENC_RETURN_IF_ERROR(FromCuda(cudaMemcpyAsync(memory.get(), data.data(), data.size(),
                                                  cudaMemcpyHostToDevice, cudaStreamPerThread)));
    FENC_RETURN_IF_ERROR(FromCuda(cudaStreamSynchronize(cudaStreamPerThread)));
    return memory;
  }

  absl::StatusOr<DeviceMemory> Borrow(int64_t bytes) override {
    const int64_t size = RoundUp(std::max<int64_t>(bytes, 1), kAlignment);
    if (size > pool_.size()) {
      return absl::ResourceExhaustedError(absl::StrCat(
          "the request needs ", bytes, " bytes of GPU memory, and the pool has ", pool_.size(),
          "; send smaller batches or raise --cuda-memory-pool-byte-size"));
    }
    const int64_t offset = pool_.Take(size);
    return DeviceMemory(memory_.get() + offset,
                        [this, offset, size](std::byte*) { pool_.GiveBack(offset, size); });
  }

  absl::StatusOr<std::unique_ptr<Stream>> NewStream() override {
    return MakeCudaStream(device_, chip_);
  }

 private:
  const int device_;
  const std::string name_;
  const cuda::Chip chip_;
  const DeviceMemory memory_;
  RangePool pool_;
};

absl::Status CheckPresent(int device) {
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
    return absl::FailedPreconditionError("no NVIDIA driver is loaded");
  }
  int count = 0;
  FENC_RETURN_IF_ERROR(FromCuda(cudaGetDeviceCount(&count)));
  if (device >= count) return Invalid("there is no cuda:", device, "; GPUs found: ", count);
  return FromCuda(cudaSetDevice(device));
}

}  // namespace

bool HasCudnn() { return cuda::CudnnIsAvailable(); }

absl::StatusOr<std::shared_ptr<Backend>> MakeCudaBackend(const CudaOptions& options) {
  // By default a kernel is loaded at its first launch, which allocates and may synchronise.
  setenv("CUDA_MODULE_LOADING", "EAGER", /*replace=*/0);  // NOLINT(concurrency-mt-unsafe)
  FENC_RETURN_IF_ERROR(CheckPresent(options.device));

  cudaDeviceProp facts{};
  FENC_RETURN_IF_ERROR(FromCuda(cudaGetDeviceProperties(&facts, options.device)));
  const cuda::Chip chip{facts.multiProcessorCount, facts.maxThreadsPerMultiProcessor,
                        static_cast<int>(facts.sharedMemPerBlockOptin), facts.l2CacheSize};
  FENC_RETURN_IF_ERROR(Annotate(FromCuda(cuda::PrepareLookup(chip)), facts.name, " (sm_",
                                facts.major, facts.minor, ")"));

  size_t free = 0;
  size_t total = 0;
  FENC_RETURN_IF_ERROR(FromCuda(cudaMemGetInfo(&free, &total)));
  const int64_t pool_bytes =
      options.pool_bytes.value_or(std::min(kUsualPoolBytes, static_cast<int64_t>(free / 4)));
  FENC_ASSIGN_OR_RETURN(DeviceMemory memory, Allocate(options.device, pool_bytes));
  return std::make_shared<CudaBackend>(options.device, facts.name, chip, std::move(memory),
                                       pool_bytes);
}

}  // namespace fenc
