#include "tests/support/fake_backend.h"

#include <utility>

namespace fenc {
namespace {

class FakeStream final : public Stream {
 public:
  FakeStream(std::unique_ptr<Stream> real, const FakeOptions& options)
      : real_(std::move(real)), options_(options) {}

  void CopyFromHost(void* to, const void* from, int64_t bytes) override {
    real_->CopyFromHost(to, from, bytes);
  }
  void CopyToHost(void* to, const void* from, int64_t bytes) override {
    real_->CopyToHost(to, from, bytes);
  }
  void CopyOnDevice(void* to, const void* from, int64_t bytes) override {
    real_->CopyOnDevice(to, from, bytes);
  }
  void Zero(void* to, int64_t bytes) override { real_->Zero(to, bytes); }
  void Run(const Step& step, const StepArgs& args, Cost cpu_cost) override {
    if (options_.before_step) error_.Update(options_.before_step(step));
    real_->Run(step, args, options_.cost.value_or(cpu_cost));
  }
  absl::Status Wait() override {
    if (options_.on_wait) error_.Update(options_.on_wait());
    return std::exchange(error_, absl::OkStatus());
  }

 private:
  const std::unique_ptr<Stream> real_;
  const FakeOptions& options_;
  absl::Status error_;
};

class FakeBackend final : public Backend {
 public:
  explicit FakeBackend(FakeOptions options)
      : options_(std::move(options)), real_(MakeCpuBackend(options_.cores)) {}

  std::string description() const override { return "fake"; }
  absl::StatusOr<DeviceMemory> Upload(const HostBuffer& data) override {
    return real_->Upload(data);
  }
  absl::StatusOr<DeviceMemory> Borrow(int64_t bytes) override { return real_->Borrow(bytes); }
  absl::StatusOr<std::unique_ptr<Stream>> NewStream() override {
    return std::make_unique<FakeStream>(real_->NewStream().value(), options_);
  }
  std::optional<HostBuffer> BorrowPinned(int64_t bytes) override {
    return options_.has_pinned_memory ? std::optional(HostBuffer::Allocate(bytes).value())
                                      : std::nullopt;
  }
  absl::Status Copy(void* to, const void* from, int64_t bytes) override {
    return real_->Copy(to, from, bytes);
  }

 private:
  const FakeOptions options_;
  const std::shared_ptr<Backend> real_;
};

}  // namespace

std::shared_ptr<Backend> MakeFakeBackend(FakeOptions options) {
  return std::make_shared<FakeBackend>(std::move(options));
}

}  // namespace fenc
