// The contract between the executor and a device: memory, and streams that run steps.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "base/host_buffer.h"
#include "engine/codecs/image_file.h"
#include "engine/options.h"
#include "engine/plan/cost.h"
#include "engine/plan/plan.h"
#include "engine/runtime/usage.h"
#include "kernels/core/step.h"

namespace fenc {

// On the host, for one run. A small request can ask for huge intermediate tensors.
inline constexpr int64_t kMaxIntermediateBytes = int64_t{4} << 30;

// Memory on a back end's device, given back when the last copy goes. A GPU's must not outlive its
// back end.
using DeviceMemory = std::shared_ptr<std::byte>;

// An ordered queue of work, for one thread at a time. Errors are kept until Wait.
class Stream {
 public:
  virtual ~Stream() = default;

  // The host's bytes have been read when this returns.
  virtual void CopyFromHost(void* to, const void* from, int64_t bytes) = 0;
  // The same for pieces that are to lie one after another.
  virtual void JoinFromHost(std::byte* to, std::span<const std::string_view> pieces) {
    for (const std::string_view piece : pieces) {
      if (!piece.empty()) CopyFromHost(to, piece.data(), std::ssize(piece));
      to += piece.size();
    }
  }
  // The host's bytes have been written when Wait returns.
  virtual void CopyToHost(void* to, const void* from, int64_t bytes) = 0;
  // Between buffers that the device can address, which for a GPU includes pinned memory.
  virtual void CopyOnDevice(void* to, const void* from, int64_t bytes) = 0;
  virtual void Zero(void* to, int64_t bytes) = 0;
  virtual void Run(const Step& step, const StepArgs& args, Cost cpu_cost) = 0;
  // `on_device` is a copy of the list, from which a GPU does them all in one launch.
  virtual void Resample(std::span<const ResampleImage> images, const ResampleImage* /*on_device*/) {
    for (const ResampleImage& image : images) {
      Run(image.step,
          {.inputs = {&image.source, 1},
           .outputs = {&image.output, 1},
           .coefficients = image.coefficients},
          {});
    }
  }

  // Until the next Wait, work goes on a cudaStream_t of the caller's, behind what is there.
  virtual void Join(void* /*cuda_stream*/) {}

  // In place of Wait, for work that has only been queued on the caller's stream: it runs on.
  virtual absl::Status Leave() { return Wait(); }

  // Waits for this stream alone.
  virtual absl::Status Wait() = 0;

  // The cudaStream_t, for code that orders or times its own work with this stream's. Else null.
  virtual void* native_handle() const { return nullptr; }
};

// A device's own decoder of plain JPEG files. Safe for any number of threads.
class JpegDecoder {
 public:
  struct File {
    const ImageFile* file = nullptr;
    std::byte* rgb = nullptr;  // On the device, where nothing that is queued may use it.
  };

  virtual ~JpegDecoder() = default;

  virtual bool is_hardware() const = 0;
  // Into how many parts to cut files of this many pixels in all, for as many threads to decode at
  // once.
  virtual int PartsFor(int64_t files, int64_t pixels) const = 0;
  // It waits. False if it could not take one of them. It takes damaged files too, and where their
  // data ends early it leaves an earlier picture's pixels. So use none that Check does not pass.
  virtual bool Decode(std::span<const File> files) = 0;
  // Whether each file's data surely holds all its pixels. It waits, and may run beside Decode. Both
  // buffers have each file's PackedScanBytes, and the second is the device's. It calls `meanwhile`
  // once the device has the work.
  virtual std::vector<bool> Check(std::span<const File> files, std::byte* on_host,
                                  std::byte* on_device, absl::FunctionRef<void()> meanwhile) = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;

  // For people, such as "cuda:0 (NVIDIA H100 80GB HBM3)".
  virtual std::string description() const = 0;

  virtual std::optional<GpuUsage> Usage() const { return std::nullopt; }
  ImageFileCounts& image_files() { return image_files_; }

  // For data that lasts as long as a model. Neither this nor freeing belongs on the request path.
  virtual absl::StatusOr<DeviceMemory> Upload(const HostBuffer& data) = 0;

  // For data that comes and goes while requests run. Neither this nor freeing waits for them. It
  // has no contents yet, and must not be freed while any queued work reads it.
  virtual absl::StatusOr<DeviceMemory> AllocateBesideWork(int64_t bytes) {
    absl::StatusOr<HostBuffer> buffer = HostBuffer::Allocate(bytes);
    if (!buffer.ok()) return buffer.status();
    return buffer->Share();
  }

  // For one request. It may wait for others to give theirs back.
  virtual absl::StatusOr<DeviceMemory> Borrow(int64_t bytes) = 0;

  // The most that Borrow can give, to all requests together.
  virtual int64_t pool_bytes() const { return kMaxIntermediateBytes; }

  // The error says why it has none. The first call may take half a second.
  virtual absl::StatusOr<JpegDecoder*> jpeg_decoder() {
    return absl::UnimplementedError("it is not a GPU");
  }

  virtual absl::StatusOr<std::unique_ptr<Stream>> NewStream() = 0;

  // For every stream of the process, and so for the work that streams were left with.
  virtual absl::Status WaitForAll() { return absl::OkStatus(); }

  // The threads that it has for steps.
  virtual int cores() const { return 1; }

  // Does the caller's own work on them.
  virtual void RunShares(int count, absl::FunctionRef<void(Share)> work) {
    for (int i = 0; i < count; ++i) work({i, count});
  }

  // Host memory that the device can address, or nothing if there is none to spare. It never waits,
  // and may outlive the back end.
  virtual std::optional<HostBuffer> BorrowPinned(int64_t /*bytes*/) { return std::nullopt; }

  // The rest is for clients' shared memory, and may be slow.

  // Lets the device address the host's bytes, for as long as the result lives.
  virtual absl::StatusOr<DeviceMemory> Pin(std::byte* /*data*/, int64_t /*bytes*/) {
    return absl::UnimplementedError("it is not a GPU");
  }
  // Opens the first bytes of another process's allocation.
  virtual absl::StatusOr<DeviceMemory> Import(const std::string& /*handle*/, int64_t /*device*/,
                                              int64_t /*bytes*/) {
    return absl::UnimplementedError("it is not a GPU");
  }
  // Between any two places, on the host or the device. It waits.
  virtual absl::Status Copy(void* to, const void* from, int64_t bytes) = 0;

 private:
  ImageFileCounts image_files_;
};

// `cuda` is null in an engine without a GPU.
using Backends = PerDevice<std::shared_ptr<Backend>>;

// A long step is spread over up to `cores` threads.
std::shared_ptr<Backend> MakeCpuBackend(int cores = 1);

// Needs no GPU. The first call loads the library.
bool HasCudnn();

// The error says why there is no usable GPU.
absl::StatusOr<std::shared_ptr<Backend>> MakeCudaBackend(const CudaOptions& options);

}  // namespace fenc
