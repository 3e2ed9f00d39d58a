#include "engine/ops/routine.h"

#include "base/status.h"

namespace fenc {

absl::Status Allowance::Take(int64_t bytes) {
  constexpr std::chrono::milliseconds kBetweenQuestions(10);
  constexpr int64_t kUncounted = 256 << 10;
  if (supervisor_ == nullptr) return absl::OkStatus();
  const std::lock_guard lock(mutex_);
  if (const Clock::time_point now = Clock::now(); now - last_asked_ > kBetweenQuestions) {
    last_asked_ = now;
    FENC_RETURN_IF_ERROR(supervisor_->CheckWanted());
  }
  const int64_t total = bytes > INT64_MAX / 2 ? bytes : used_ + bytes;
  if (total > granted_ + granted_ / 16 + kUncounted) {
    FENC_RETURN_IF_ERROR(supervisor_->Hold(total));
    granted_ = total;
  }
  used_ = total;
  return absl::OkStatus();
}

void Allowance::GiveBack(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  used_ -= bytes;
}

}  // namespace fenc
