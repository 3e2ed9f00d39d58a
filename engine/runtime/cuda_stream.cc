#include "engine/runtime/cuda_stream.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "base/checked.h"
#include "base/status.h"
#include "engine/runtime/cuda_wait.h"
#include "kernels/cuda/cudnn.h"

namespace fenc {
namespace {

constexpr int64_t kChunkBytes = 2 << 20;
constexpr int kChunks = 4;

// Copies of pageable memory pass through a ring of pinned chunks. A request of any size then needs
// no allocation, and the host fills or drains one chunk while the GPU moves another.
class CudaStream final : public Stream {
 public:
  CudaStream(int device, const cuda::GpuLimits& limits, BusyClock& busy)
      : device_(device), busy_(busy), queue_{limits} {}
  CudaStream(const CudaStream&) = delete;
  CudaStream& operator=(const CudaStream&) = delete;

  ~CudaStream() override {
    cudnn_.reset();
    for (const Chunk& chunk : chunks_) {
      if (chunk.done != nullptr) cudaEventDestroy(chunk.done);
    }
    if (own_ != nullptr) cudaStreamDestroy(own_);
    cudaFreeHost(pinned_);
  }

  absl::Status Open(bool sleeps_while_waiting) {
    Note(cudaSetDevice(device_));
    Note(cudaStreamCreateWithFlags(&own_, cudaStreamNonBlocking));
    queue_.stream = own_;
    Note(cudaMallocHost(&pinned_, kChunks * kChunkBytes));
    const unsigned flags =
        cudaEventDisableTiming | (sleeps_while_waiting ? cudaEventBlockingSync : 0);
    for (Chunk& chunk : chunks_) Note(cudaEventCreateWithFlags(&chunk.done, flags));
    return error_;
  }

  void CopyFromHost(void* to, const void* from, int64_t bytes) override {
    ForEachPiece(bytes, [&](int64_t offset, std::byte* pinned, int64_t size) {
      std::memcpy(pinned, static_cast<const std::byte*>(from) + offset, size);
      Enqueue(static_cast<std::byte*>(to) + offset, pinned, size, cudaMemcpyHostToDevice);
    });
  }

  void JoinFromHost(std::byte* to, std::span<const std::string_view> pieces) override {
    int64_t bytes = 0;
    for (const std::string_view piece : pieces) bytes += std::ssize(piece);
    std::string_view rest;
    ForEachPiece(bytes, [&](int64_t offset, std::byte* pinned, int64_t size) {
      for (int64_t filled = 0; filled < size;) {
        if (rest.empty()) rest = std::exchange(pieces, pieces.subspan(1)).front();
        const size_t copied = rest.copy(reinterpret_cast<char*>(pinned) + filled, size - filled);
        rest.remove_prefix(copied);
        filled += static_cast<int64_t>(copied);
      }
      Enqueue(to + offset, pinned, size, cudaMemcpyHostToDevice);
    });
  }

  void CopyToHost(void* to, const void* from, int64_t bytes) override {
    ForEachPiece(bytes, [&](int64_t offset, std::byte* pinned, int64_t size) {
      Enqueue(pinned, static_cast<const std::byte*>(from) + offset, size, cudaMemcpyDeviceToHost);
      chunks_[current_].arrivals.push_back({static_cast<std::byte*>(to) + offset, pinned, size});
    });
  }

  void CopyOnDevice(void* to, const void* from, int64_t bytes) override {
    BeginWork();
    Enqueue(to, from, bytes, cudaMemcpyDefault);
  }

  void Zero(void* to, int64_t bytes) override {
    BeginWork();
    Note(cudaMemsetAsync(to, 0, bytes, queue_.stream));
  }

  void Run(const Step& step, const StepArgs& args, Cost /*cpu_cost*/) override {
    BeginWork();
    const auto* convolution = std::get_if<ConvolveStep>(&step);
    if (convolution == nullptr || !convolution->by_cudnn)
      return Note(cuda::Launch(step, args, queue_));
    if (!cudnn_) cudnn_.emplace();
    error_.Update(cudnn_->Convolve(*convolution, args, queue_.stream));
  }

  void Resample(std::span<const ResampleImage> images, const ResampleImage* on_device) override {
    BeginWork();
    cuda::Launch(images, on_device, queue_);
    Note(cudaGetLastError());
  }

  void Join(void* cuda_stream) override { queue_.stream = static_cast<cudaStream_t>(cuda_stream); }

  absl::Status Leave() override {
    if (used_ > 0) return Wait();  // The next job would write over bytes that are still to be sent.
    return EndWork();
  }

  absl::Status Wait() override {
    for (int i = 1; i < kChunks; ++i) Drain(chunks_[(current_ + i) % kChunks]);
    Note(WaitForStream(queue_.stream));
    Drain(chunks_[current_]);
    used_ = 0;
    return EndWork();
  }

  void* native_handle() const override { return queue_.stream; }

 private:
  struct Arrival {
    std::byte* to;
    const std::byte* pinned;
    int64_t size;
  };

  struct Chunk {
    cudaEvent_t done = nullptr;
    bool in_flight = false;  // `done` has been recorded and not yet waited for.
    std::vector<Arrival> arrivals;
  };

  // The current device belongs to the thread, and any thread may use this stream.
  void BeginWork() {
    Note(cudaSetDevice(device_));
    if (!work_) work_.emplace(busy_);
  }

  absl::Status EndWork() {
    work_.reset();
    queue_.stream = own_;
    return std::exchange(error_, absl::OkStatus());
  }

  void Note(cudaError_t error) {
    if (error != cudaSuccess) error_.Update(FromCuda(error));
  }

  void Enqueue(void* to, const void* from, int64_t bytes, cudaMemcpyKind kind) {
    Note(cudaMemcpyAsync(to, from, bytes, kind, queue_.stream));
  }

  // Calls copy(offset, pinned memory, size) until `bytes` are covered.
  template <typename CopyPiece>
  void ForEachPiece(int64_t bytes, CopyPiece&& copy) {
    BeginWork();
    for (int64_t offset = 0; offset < bytes;) {
      if (used_ == kChunkBytes) NextChunk();
      const int64_t size = std::min(bytes - offset, kChunkBytes - used_);
      copy(offset, static_cast<std::byte*>(pinned_) + current_ * kChunkBytes + used_, size);
      used_ = RoundUp(used_ + size, 64);
      offset += size;
    }
  }

  void NextChunk() {
    Note(cudaEventRecord(chunks_[current_].done, queue_.stream));
    chunks_[current_].in_flight = true;
    current_ = (current_ + 1) % kChunks;
    Drain(chunks_[current_]);
    used_ = 0;
  }

  void Drain(Chunk& chunk) {
    if (std::exchange(chunk.in_flight, false)) Note(WaitForEvent(chunk.done));
    for (const Arrival& arrival : chunk.arrivals) {
      std::memcpy(arrival.to, arrival.pinned, arrival.size);
    }
    chunk.arrivals.clear();
  }

  const int device_;
  BusyClock& busy_;
  std::optional<BusyClock::Work> work_;
  cudaStream_t own_ = nullptr;
  cuda::Queue queue_;
  std::optional<cuda::Cudnn> cudnn_;
  absl::Status error_;
  void* pinned_ = nullptr;
  std::array<Chunk, kChunks> chunks_;
  int current_ = 0;
  int64_t used_ = 0;  // Bytes of the current chunk.
};

}  // namespace

absl::Status FromCuda(cudaError_t error) {
  if (error == cudaSuccess) return absl::OkStatus();
  cudaGetLastError();  // Or this thread's next launch would report it again.
  return {error == cudaErrorMemoryAllocation ? absl::StatusCode::kResourceExhausted
                                             : absl::StatusCode::kInternal,
          absl::StrCat("CUDA: ", cudaGetErrorString(error))};
}

absl::StatusOr<std::unique_ptr<Stream>> MakeCudaStream(const CudaOptions& options,
                                                       const cuda::GpuLimits& limits,
                                                       BusyClock& busy) {
  auto stream = std::make_unique<CudaStream>(options.device, limits, busy);
  FENC_RETURN_IF_ERROR(stream->Open(options.sleeps_while_waiting));
  return stream;
}

}  // namespace fenc
