#include "server/batching/watchdog.h"

#include "base/repeat.h"
#include "base/status.h"

namespace fenc {

absl::Status Watchdog::StartProbing(Backend& device, Seconds period) {
  FENC_ASSIGN_OR_RETURN(std::unique_ptr<Stream> stream, device.NewStream());
  FENC_ASSIGN_OR_RETURN(DeviceMemory target, device.Upload(HostBuffer::Of(std::vector<char>(1))));
  prober_ =
      std::jthread([this, period, stream = std::move(stream), target](const std::stop_token& stop) {
        absl::Status status;
        Repeat(stop, period, [&] {
          if (!status.ok()) return;
          Watch([&] {
            stream->Zero(target.get(), 1);
            status = stream->Wait();
          });
          const std::lock_guard lock(mutex_);
          fatal_ = Annotate(status, "the GPU has failed");
        });
      });
  return absl::OkStatus();
}

void Watchdog::Watch(absl::FunctionRef<void()> work) {
  std::unique_lock lock(mutex_);
  const auto start = starts_.insert(starts_.end(), now_());
  lock.unlock();
  work();
  lock.lock();
  starts_.erase(start);
}

absl::Status Watchdog::Check() const {
  const std::lock_guard lock(mutex_);
  if (!fatal_.ok() || starts_.empty() || now_() - starts_.front() <= timeout_) return fatal_;
  return absl::DeadlineExceededError(
      absl::StrCat("the GPU has not answered for ", timeout_.count(), " s"));
}

}  // namespace fenc
