#include <cstring>

#include "kernels/core/status_macros.h"
#include "kernels/cpu/kernels.h"
#include "server/runtime/backend.h"

namespace fenc {
namespace {

// A small request can ask for huge intermediate tensors.
constexpr int64_t kMostBorrowedBytes = int64_t{4} << 30;

// Work happens at once, on the caller's thread.
class CpuStream final : public Stream {
 public:
  void CopyFromHost(void* to, const void* from, int64_t bytes) override {
    std::memcpy(to, from, bytes);
  }
  void CopyToHost(void* to, const void* from, int64_t bytes) override {
    std::memcpy(to, from, bytes);
  }
  void CopyOnDevice(void* to, const void* from, int64_t bytes) override {
    std::memcpy(to, from, bytes);
  }
  void Zero(void* to, int64_t bytes) override { std::memset(to, 0, bytes); }
  void Run(const Step& step, const StepArgs& args) override { cpu::Run(step, args); }
  absl::Status Wait() override { return absl::OkStatus(); }
};

class CpuBackend final : public Backend {
 public:
  std::string description() const override { return "cpu"; }

  absl::StatusOr<DeviceMemory> Upload(const HostBuffer& data) override { return data.Share(); }

  absl::StatusOr<DeviceMemory> Borrow(int64_t bytes) override {
    if (bytes > kMostBorrowedBytes) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the request needs ", bytes, " bytes of working memory; the limit is ",
                       kMostBorrowedBytes, "; send smaller batches"));
    }
    FENC_ASSIGN_OR_RETURN(const HostBuffer buffer, HostBuffer::Allocate(bytes));
    return buffer.Share();
  }

  absl::StatusOr<std::unique_ptr<Stream>> NewStream() override {
    return std::make_unique<CpuStream>();
  }
};

}  // namespace

std::shared_ptr<Backend> MakeCpuBackend() { return std::make_shared<CpuBackend>(); }

}  // namespace fenc
