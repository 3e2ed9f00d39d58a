#include "engine/runtime/cuda_jpeg.h"

#include <dlfcn.h>
#include <nvjpeg.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <vector>

#include "base/checked.h"
#include "base/container_limits.h"
#include "base/status.h"
#include "engine/codecs/pack_jpeg_scan.h"
#include "engine/runtime/cuda_wait.h"
#include "kernels/cuda/jpeg_scan.h"

namespace fenc {
namespace {

// It lies beside fenc's other libraries, so the program's own search path finds it.
void* Library() {
  static void* const library =
      dlopen(absl::StrCat("libnvjpeg.so.", NVJPEG_VER_MAJOR).c_str(), RTLD_NOW | RTLD_LOCAL);
  return library;
}

// Whether the library's function of that name succeeds.
#define FENC_NVJPEG(name, ...)                                                                 \
  ([] {                                                                                        \
    static const auto function = reinterpret_cast<decltype(&(name))>(dlsym(Library(), #name)); \
    return function;                                                                           \
  }()(__VA_ARGS__) == NVJPEG_STATUS_SUCCESS)

// By default colour is repeated and not interpolated, which is up to 36 levels from libjpeg.
constexpr unsigned kFlags =
    (NVJPEG_FLAGS_UPSAMPLING_WITH_INTERPOLATION) | (NVJPEG_FLAGS_BITSTREAM_STRICT);

// What one thread needs to decode a batch.
class Lane {
 public:
  explicit Lane(nvjpegHandle_t handle) : handle_(handle) {}
  Lane(const Lane&) = delete;
  Lane& operator=(const Lane&) = delete;

  ~Lane() {
    if (state_ != nullptr) std::ignore = FENC_NVJPEG(nvjpegJpegStateDestroy, state_);
    if (stream_ != nullptr) cudaStreamDestroy(stream_);
  }

  bool Decode(std::span<const JpegDecoder::File> files) {
    if (stream_ == nullptr &&
        cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking) != cudaSuccess)
      return false;
    if (state_ == nullptr && !FENC_NVJPEG(nvjpegJpegStateCreate, handle_, &state_)) return false;
    std::vector<const unsigned char*> data;
    std::vector<size_t> sizes;
    std::vector<nvjpegImage_t> targets;
    for (const auto& [file, rgb] : files) {
      data.push_back(reinterpret_cast<const unsigned char*>(file->bytes.data()));
      // Only up to its end marker, as far as it is checked. Phones put more pictures after that.
      sizes.push_back(file->scan.data() - file->bytes.data() + file->scan.size() + 2);
      targets.push_back({{reinterpret_cast<unsigned char*>(rgb)}, {size_t{3} * file->width}});
    }
    const auto count = static_cast<int>(files.size());
    const bool queued =
        (count == batch_size_ || FENC_NVJPEG(nvjpegDecodeBatchedInitialize, handle_, state_, count,
                                             /*max_cpu_threads=*/1, NVJPEG_OUTPUT_RGBI)) &&
        FENC_NVJPEG(nvjpegDecodeBatched, handle_, state_, data.data(), sizes.data(), targets.data(),
                    stream_);
    const bool decoded = WaitForStream(stream_) == cudaSuccess && queued;
    batch_size_ = decoded ? count : 0;  // After a failure the state must be initialised again.
    return decoded;
  }

 private:
  nvjpegHandle_t handle_;
  nvjpegJpegState_t state_ = nullptr;
  cudaStream_t stream_ = nullptr;
  int batch_size_ = 0;
};

class CudaJpegDecoder final : public JpegDecoder {
 public:
  CudaJpegDecoder(int device, nvjpegHandle_t handle, bool is_hardware, BusyClock& busy)
      : device_(device), handle_(handle), is_hardware_(is_hardware), busy_(busy) {
    // More than three threads get in each other's way at the hardware. The CUDA decoder does the
    // Huffman decoding on the calling thread, so it gains from every core.
    lanes_ = is_hardware ? 3 : AvailableCores();
    for (int i = 0; i < lanes_; ++i) idle_.push_back(std::make_unique<Lane>(handle));
  }
  CudaJpegDecoder(const CudaJpegDecoder&) = delete;
  CudaJpegDecoder& operator=(const CudaJpegDecoder&) = delete;

  ~CudaJpegDecoder() override {
    cudaSetDevice(device_);
    idle_.clear();
    std::ignore = FENC_NVJPEG(nvjpegDestroy, handle_);
  }

  bool is_hardware() const override { return is_hardware_; }

  int PartsFor(int64_t files, int64_t pixels) const override {
    // The hardware decodes this many pixels in the time that a thread takes to hand it one file.
    constexpr int64_t kPixelsOfHandingOver = 650'000;
    constexpr int64_t kLeastFilesInPart = 8;
    const int64_t useful = is_hardware_ ? std::min(CeilDiv(files * kPixelsOfHandingOver, pixels),
                                                   files / kLeastFilesInPart)
                                        : files;
    return static_cast<int>(std::clamp<int64_t>(useful, 1, lanes_));
  }

  bool Decode(std::span<const File> files) override {
    std::unique_lock lock(mutex_);
    lane_freed_.wait(lock, [this] { return !idle_.empty(); });
    std::unique_ptr<Lane> lane = std::move(idle_.back());
    idle_.pop_back();
    lock.unlock();
    const BusyClock::Work work(busy_);
    const bool decoded = cudaSetDevice(device_) == cudaSuccess && lane->Decode(files);
    lock.lock();
    idle_.push_back(std::move(lane));
    lane_freed_.notify_one();
    return decoded;
  }

  // The list comes first, so that one copy sends it with the scans.
  std::vector<bool> Check(std::span<const File> files, std::byte* on_host, std::byte* on_device,
                          absl::FunctionRef<void()> meanwhile) override {
    const auto count = static_cast<int>(files.size());
    auto* const list = reinterpret_cast<cuda::ScanCheck*>(on_host);
    const size_t list_bytes = count * sizeof(*list);
    size_t bytes = list_bytes;
    for (int i = 0; i < count; ++i) {
      const bool is_packed = PackJpegScan(*files[i].file, on_host + bytes);
      list[i] = {is_packed ? reinterpret_cast<const JpegScan*>(on_device + bytes) : nullptr};
      bytes += PackedScanBytes(*files[i].file) - sizeof(*list);
    }
    const BusyClock::Work work(busy_);
    cudaStream_t stream = cudaStreamPerThread;
    bool queued =
        cudaSetDevice(device_) == cudaSuccess &&
        cudaMemcpyAsync(on_device, list, bytes, cudaMemcpyHostToDevice, stream) == cudaSuccess &&
        cuda::CheckScans(reinterpret_cast<cuda::ScanCheck*>(on_device), count, stream) ==
            cudaSuccess;
    meanwhile();  // A copy to memory that is not pinned would wait.
    queued = queued && cudaMemcpyAsync(list, on_device, list_bytes, cudaMemcpyDeviceToHost,
                                       stream) == cudaSuccess;
    const bool checked = WaitForStream(stream) == cudaSuccess && queued;
    std::vector<bool> are_whole(count);
    for (int i = 0; i < count; ++i) are_whole[i] = checked && list[i].is_whole;
    return are_whole;
  }

 private:
  const int device_;
  nvjpegHandle_t handle_;
  const bool is_hardware_;
  BusyClock& busy_;
  int lanes_;
  std::mutex mutex_;
  std::condition_variable lane_freed_;
  std::vector<std::unique_ptr<Lane>> idle_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<JpegDecoder>> MakeCudaJpegDecoder(int device, bool use_hardware,
                                                                 BusyClock& busy) {
  if (Library() == nullptr) {
    return absl::NotFoundError(
        absl::StrCat("libnvjpeg.so.", NVJPEG_VER_MAJOR, " cannot be loaded"));
  }
  cudaSetDevice(device);
  for (const nvjpegBackend_t backend : {NVJPEG_BACKEND_HARDWARE, NVJPEG_BACKEND_DEFAULT}) {
    const bool is_hardware = backend == NVJPEG_BACKEND_HARDWARE;
    nvjpegHandle_t handle = nullptr;
    if ((use_hardware || !is_hardware) &&
        FENC_NVJPEG(nvjpegCreateEx, backend, nullptr, nullptr, kFlags, &handle))
      return std::make_unique<CudaJpegDecoder>(device, handle, is_hardware, busy);
  }
  return absl::InternalError("nvJPEG could not start");
}

}  // namespace fenc
