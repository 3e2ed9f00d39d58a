#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>

#include "base/checked.h"
#include "base/status.h"
#include "engine/runtime/backend.h"
#include "engine/runtime/buffer_pool.h"
#include "engine/runtime/cuda_jpeg.h"
#include "engine/runtime/cuda_stream.h"
#include "engine/runtime/cuda_wait.h"
#include "engine/runtime/range_pool.h"
#include "kernels/cuda/cudnn.h"

namespace fenc {
namespace {

constexpr int64_t kAlignment = 256;
constexpr int64_t kUploadPieceBytes = 2 << 20;
constexpr int64_t kUsualPoolBytes = int64_t{2} << 30;

DeviceMemory Own(int device, void* memory, cudaError_t (*release)(void*)) {
  return {static_cast<std::byte*>(memory), [device, release](std::byte* owned) {
            cudaSetDevice(device);
            FromCuda(release(owned)).IgnoreError();
          }};
}

absl::StatusOr<DeviceMemory> Allocate(int device, int64_t bytes) {
  FENC_RETURN_IF_ERROR(FromCuda(cudaSetDevice(device)));
  void* memory = nullptr;
  FENC_RETURN_IF_ERROR(Annotate(FromCuda(cudaMalloc(&memory, std::max<int64_t>(bytes, 1))),
                                "cannot allocate ", bytes, " bytes of GPU memory"));
  return Own(device, memory, cudaFree);
}

// How much of its allocation lies at and after an address. Only the driver's own interface tells.
int64_t BytesFrom(const void* address) {
  using GetRange = int (*)(uint64_t* base, size_t* size, uint64_t address);
  static const auto get_range = reinterpret_cast<GetRange>(
      dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemGetAddressRange_v2"));
  const auto start = reinterpret_cast<uint64_t>(address);
  uint64_t base = 0;
  size_t size = 0;
  return get_range(&base, &size, start) == 0 ? static_cast<int64_t>(base + size - start) : 0;
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(const CudaOptions& options, std::string name, const cuda::GpuLimits& limits,
              DeviceMemory memory, int64_t pool_bytes)
      : options_(options),
        device_(options.device),
        name_(std::move(name)),
        limits_(limits),
        memory_(std::move(memory)),
        pool_(pool_bytes) {}

  std::string description() const override {
    return absl::StrCat("cuda:", device_, " (", name_, ")");
  }

  std::optional<GpuUsage> Usage() const override {
    size_t free = 0;
    size_t total = 0;
    // A GPU that has failed reports no memory.
    if (cudaSetDevice(device_) == cudaSuccess)
      FromCuda(cudaMemGetInfo(&free, &total)).IgnoreError();
    return GpuUsage{.total_bytes = static_cast<int64_t>(total),
                    .used_bytes = static_cast<int64_t>(total - free),
                    .pool = pool_.usage(),
                    .pinned_pool = has_pinned_pool_ ? pinned_->usage() : PoolUsage{},
                    .busy = busy_.total(),
                    .uses_jpeg_hardware = uses_jpeg_hardware_};
  }

  absl::StatusOr<DeviceMemory> Upload(const HostBuffer& data) override {
    FENC_ASSIGN_OR_RETURN(DeviceMemory memory, Allocate(device_, data.size()));
    // In pieces, so that requests' copies get their turns.
    for (int64_t done = 0; done < data.size(); done += kUploadPieceBytes) {
      FENC_RETURN_IF_ERROR(Copy(memory.get() + done, data.data() + done,
                                std::min(kUploadPieceBytes, data.size() - done)));
    }
    return memory;
  }

  // cudaFree would wait for the whole device.
  absl::StatusOr<DeviceMemory> AllocateBesideWork(int64_t bytes) override {
    FENC_RETURN_IF_ERROR(FromCuda(cudaSetDevice(device_)));
    void* memory = nullptr;
    const cudaError_t error =
        cudaMallocAsync(&memory, std::max<int64_t>(bytes, 1), cudaStreamPerThread);
    // Some virtual GPUs have no stream-ordered allocator.
    if (error == cudaErrorNotSupported && !FromCuda(error).ok()) return Allocate(device_, bytes);
    FENC_RETURN_IF_ERROR(
        Annotate(FromCuda(error), "cannot allocate ", bytes, " bytes of GPU memory"));
    return Own(device_, memory,
               [](void* owned) { return cudaFreeAsync(owned, cudaStreamPerThread); });
  }

  absl::StatusOr<DeviceMemory> Borrow(int64_t bytes) override {
    const int64_t size = RoundUp(std::max<int64_t>(bytes, 1), kAlignment);
    if (size > pool_.size()) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the request needs ", bytes, " bytes of GPU memory, and the pool has ",
                       pool_.size(), "; send smaller batches or raise ", options_.pool_bytes_name));
    }
    const int64_t offset = pool_.Take(size);
    return DeviceMemory(memory_.get() + offset,
                        [this, offset, size](std::byte*) { pool_.GiveBack(offset, size); });
  }

  int64_t pool_bytes() const override { return pool_.size(); }

  absl::StatusOr<JpegDecoder*> jpeg_decoder() override {
    std::call_once(jpeg_opened_, [this] {
      jpeg_ = MakeCudaJpegDecoder(device_, options_.use_jpeg_hardware, busy_);
      uses_jpeg_hardware_ = jpeg_.ok() && (*jpeg_)->is_hardware();
    });
    if (!jpeg_.ok()) return jpeg_.status();
    return jpeg_->get();
  }

  absl::StatusOr<std::unique_ptr<Stream>> NewStream() override {
    return MakeCudaStream(options_, limits_, busy_);
  }

  absl::Status WaitForAll() override {
    FENC_RETURN_IF_ERROR(FromCuda(cudaSetDevice(device_)));
    return FromCuda(cudaDeviceSynchronize());
  }

  std::optional<HostBuffer> BorrowPinned(int64_t bytes) override {
    return OpenPinnedPool().ok() ? pinned_->TryToBorrow(bytes) : std::nullopt;
  }

  const absl::Status& OpenPinnedPool() {
    std::call_once(pinned_opened_, [this] {
      void* memory = nullptr;
      cudaSetDevice(device_);
      const absl::Status status = FromCuda(cudaMallocHost(&memory, options_.pinned_bytes));
      if (status.ok()) {
        pinned_.emplace(
            HostBuffer::Adopt(Own(device_, memory, cudaFreeHost), memory, options_.pinned_bytes));
        has_pinned_pool_ = true;
      } else {
        pinned_ = Annotate(status, "cannot pin ", options_.pinned_bytes, " bytes of host memory");
      }
    });
    return pinned_.status();
  }

  absl::StatusOr<DeviceMemory> Pin(std::byte* data, int64_t bytes) override {
    FENC_RETURN_IF_ERROR(FromCuda(cudaSetDevice(device_)));
    FENC_RETURN_IF_ERROR(FromCuda(cudaHostRegister(data, bytes, cudaHostRegisterMapped)));
    DeviceMemory pinned = Own(device_, data, cudaHostUnregister);
    void* on_device = nullptr;
    FENC_RETURN_IF_ERROR(FromCuda(cudaHostGetDevicePointer(&on_device, data, 0)));
    if (on_device != data) return Unsupported("this GPU gives it another address");
    return pinned;
  }

  absl::StatusOr<DeviceMemory> Import(const std::string& handle, int64_t device,
                                      int64_t bytes) override {
    if (device != device_)
      return Invalid("device_id is ", device, ", but the server uses cuda:", device_);
    cudaIpcMemHandle_t parsed{};
    if (handle.size() != sizeof(parsed)) {
      return Invalid("raw_handle has ", handle.size(), " bytes; a cudaIpcMemHandle_t has ",
                     sizeof(parsed));
    }
    std::memcpy(&parsed, handle.data(), sizeof(parsed));
    FENC_RETURN_IF_ERROR(FromCuda(cudaSetDevice(device_)));
    void* data = nullptr;
    const absl::Status opened =
        FromCuda(cudaIpcOpenMemHandle(&data, parsed, cudaIpcMemLazyEnablePeerAccess));
    if (!opened.ok()) return Invalid("raw_handle cannot be opened: ", opened.message());
    DeviceMemory memory = Own(device_, data, cudaIpcCloseMemHandle);
    if (const int64_t held = BytesFrom(data); bytes > held)
      return Invalid("byte_size is ", bytes, ", but the allocation has ", held, " bytes");
    return memory;
  }

  absl::Status Copy(void* to, const void* from, int64_t bytes) override {
    if (bytes == 0) return absl::OkStatus();
    FENC_RETURN_IF_ERROR(FromCuda(cudaSetDevice(device_)));
    const BusyClock::Work work(busy_);
    FENC_RETURN_IF_ERROR(
        FromCuda(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, cudaStreamPerThread)));
    return FromCuda(WaitForStream(cudaStreamPerThread));
  }

 private:
  const CudaOptions options_;
  const int device_;
  const std::string name_;
  const cuda::GpuLimits limits_;
  const DeviceMemory memory_;
  RangePool pool_;
  BusyClock busy_;
  std::once_flag pinned_opened_;
  absl::StatusOr<BufferPool> pinned_;
  std::atomic<bool> has_pinned_pool_ = false;  // For Usage, which must not open what it reports on.
  std::once_flag jpeg_opened_;
  absl::StatusOr<std::unique_ptr<JpegDecoder>> jpeg_;
  std::atomic<bool> uses_jpeg_hardware_ = false;
};

absl::Status CheckPresent(int device) {
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
    return absl::FailedPreconditionError("no NVIDIA driver is loaded");
  }
  if (driver / 1000 < CUDART_VERSION / 1000) {
    return absl::FailedPreconditionError(
        absl::StrCat("NVIDIA's driver is for CUDA ", driver / 1000, ".", driver % 1000 / 10,
                     ", but fenc needs CUDA 13; install driver 580 or later"));
  }
  int count = 0;
  FENC_RETURN_IF_ERROR(FromCuda(cudaGetDeviceCount(&count)));
  if (device >= count) return Invalid("there is no cuda:", device, "; GPUs found: ", count);
  return FromCuda(cudaSetDevice(device));
}

}  // namespace

bool HasCudnn() { return cuda::CudnnIsAvailable(); }

absl::StatusOr<std::shared_ptr<Backend>> MakeCudaBackend(const CudaOptions& options) {
  FENC_RETURN_IF_ERROR(CheckPresent(options.device));
  if (options.sleeps_while_waiting)
    FENC_RETURN_IF_ERROR(FromCuda(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync)));

  cudaDeviceProp facts{};
  FENC_RETURN_IF_ERROR(FromCuda(cudaGetDeviceProperties(&facts, options.device)));
  const cuda::GpuLimits limits{facts.multiProcessorCount, facts.maxThreadsPerMultiProcessor,
                               static_cast<int>(facts.sharedMemPerBlockOptin), facts.l2CacheSize};
  FENC_RETURN_IF_ERROR(Annotate(FromCuda(cuda::PrepareLookup(limits)), facts.name, " (sm_",
                                facts.major, facts.minor, ")"));

  size_t free = 0;
  size_t total = 0;
  FENC_RETURN_IF_ERROR(FromCuda(cudaMemGetInfo(&free, &total)));
  const int64_t pool_bytes =
      options.pool_bytes.value_or(std::min(kUsualPoolBytes, static_cast<int64_t>(free / 4)));
  FENC_ASSIGN_OR_RETURN(DeviceMemory memory, Allocate(options.device, pool_bytes));
  auto backend =
      std::make_shared<CudaBackend>(options, facts.name, limits, std::move(memory), pool_bytes);
  if (!options.pin_on_first_use) FENC_RETURN_IF_ERROR(backend->OpenPinnedPool());
  return backend;
}

}  // namespace fenc
