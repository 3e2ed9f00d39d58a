// Lends ranges of one block of memory that was allocated at start-up.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>

#include "engine/runtime/usage.h"

namespace fenc {

// Borrowers are served in order, so a large one is not starved by a flow of small ones.
class RangePool {
 public:
  explicit RangePool(int64_t size) : size_(size), free_{{0, size}} {}

  int64_t size() const { return size_; }

  // Waits for room and returns the offset. `bytes` is from 1 to size().
  int64_t Take(int64_t bytes);
  // The same, or nothing if there is no room now.
  std::optional<int64_t> TryToTake(int64_t bytes);
  void GiveBack(int64_t offset, int64_t bytes);

  PoolUsage usage() const;

 private:
  std::optional<int64_t> TakeLocked(int64_t bytes);

  const int64_t size_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::map<int64_t, int64_t> free_;  // Offset to size; neighbours are always merged.
  uint64_t next_ticket_ = 0;
  uint64_t serving_ = 0;
  int64_t exhaustions_ = 0;
};

}  // namespace fenc
