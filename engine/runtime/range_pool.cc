#include "engine/runtime/range_pool.h"

#include <algorithm>
#include <iterator>

namespace fenc {

int64_t RangePool::Take(int64_t bytes) {
  std::unique_lock lock(mutex_);
  const uint64_t ticket = next_ticket_++;
  std::optional<int64_t> offset;
  const auto is_served = [&] { return ticket == serving_ && (offset = TakeLocked(bytes)); };
  if (!is_served()) {
    ++exhaustions_;
    changed_.wait(lock, is_served);
  }
  ++serving_;
  changed_.notify_all();
  return *offset;
}

std::optional<int64_t> RangePool::TryToTake(int64_t bytes) {
  const std::lock_guard lock(mutex_);
  const std::optional<int64_t> offset = TakeLocked(bytes);
  if (!offset) ++exhaustions_;
  return offset;
}

PoolUsage RangePool::usage() const {
  const std::lock_guard lock(mutex_);
  int64_t used = size_;
  for (const auto& [offset, bytes] : free_) used -= bytes;
  return {size_, used, exhaustions_};
}

std::optional<int64_t> RangePool::TakeLocked(int64_t bytes) {
  const auto range =
      std::ranges::find_if(free_, [&](const auto& free) { return free.second >= bytes; });
  if (range == free_.end()) return std::nullopt;
  const auto [offset, size] = *range;
  free_.erase(range);
  if (size > bytes) free_.emplace(offset + bytes, size - bytes);
  return offset;
}

void RangePool::GiveBack(int64_t offset, int64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (const auto after = free_.find(offset + bytes); after != free_.end()) {
    bytes += after->second;
    free_.erase(after);
  }
  const auto next = free_.lower_bound(offset);
  if (next != free_.begin() && std::prev(next)->first + std::prev(next)->second == offset) {
    std::prev(next)->second += bytes;
  } else {
    free_.emplace(offset, bytes);
  }
  changed_.notify_all();
}

}  // namespace fenc
