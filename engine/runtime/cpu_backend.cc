#include <cstring>
#include <mutex>
#include <vector>

#include "base/status.h"
#include "base/thread_pool.h"
#include "engine/runtime/backend.h"
#include "engine/runtime/host_pool.h"
#include "kernels/cpu/kernels.h"

namespace fenc {
namespace {

// Work happens at once, on the caller's thread and perhaps the thread pool's.
class CpuStream final : public Stream {
 public:
  explicit CpuStream(ThreadPool& threads) : threads_(threads) {}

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
  absl::Status Wait() override { return absl::OkStatus(); }

  void Run(const Step& step, const StepArgs& args, Cost cpu_cost) override {
    const int shares = SharesFor(cpu_cost, threads_.helpers() + 1);
    if (shares == 1) return cpu::Run(step, args);
    std::mutex mutex;
    threads_.Run(shares, [&](Share share) {
      std::vector<StepStatus> statuses(args.tables.size() + 1);
      StepArgs mine = args;
      mine.table_statuses = statuses.data();
      mine.status = &statuses.back();
      mine.share = share;
      cpu::Run(step, mine);
      const std::lock_guard lock(mutex);
      for (size_t i = 0; i < args.tables.size(); ++i) args.table_statuses[i].Add(statuses[i]);
      if (mine.status->failed()) args.status->Add(*mine.status);
    });
  }

 private:
  ThreadPool& threads_;
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(int cores) : threads_(cores - 1) { threads_.Start(); }

  std::string description() const override { return "cpu"; }

  int cores() const override { return threads_.helpers() + 1; }

  void RunShares(int count, absl::FunctionRef<void(Share)> work) override {
    threads_.Run(count, work);
  }

  absl::StatusOr<DeviceMemory> Upload(const HostBuffer& data) override { return data.Share(); }

  absl::StatusOr<DeviceMemory> Borrow(int64_t bytes) override {
    if (bytes > kMaxIntermediateBytes) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the request needs ", bytes, " bytes of working memory; the limit is ",
                       kMaxIntermediateBytes, "; send smaller batches"));
    }
    FENC_ASSIGN_OR_RETURN(const HostBuffer buffer, BorrowHostMemory(bytes));
    return buffer.Share();
  }

  absl::StatusOr<std::unique_ptr<Stream>> NewStream() override {
    return std::make_unique<CpuStream>(threads_);
  }

  absl::Status Copy(void* to, const void* from, int64_t bytes) override {
    std::memcpy(to, from, bytes);
    return absl::OkStatus();
  }

 private:
  ThreadPool threads_;
};

}  // namespace

std::shared_ptr<Backend> MakeCpuBackend(int cores) { return std::make_shared<CpuBackend>(cores); }

}  // namespace fenc
