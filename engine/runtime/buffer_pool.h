// Lends parts of one block of host memory, without ever waiting.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "base/checked.h"
#include "base/host_buffer.h"
#include "engine/runtime/range_pool.h"

namespace fenc {

// Replies are sent from its loans, which gRPC may hold until the very end. So they keep it alive.
class BufferPool {
 public:
  explicit BufferPool(const HostBuffer& block)
      : block_(block), ranges_(std::make_shared<RangePool>(block.size())) {}

  std::optional<HostBuffer> TryToBorrow(int64_t bytes) const {
    constexpr int64_t kAlignment = 256;
    const int64_t size = RoundUp(bytes + 1, kAlignment);
    const std::optional<int64_t> offset = ranges_->TryToTake(size);
    if (!offset) return std::nullopt;
    void* data = block_.data() + *offset;
    const std::shared_ptr<void> loan(
        data, [pool = *this, offset, size](void*) { pool.ranges_->GiveBack(*offset, size); });
    return HostBuffer::Adopt(loan, data, bytes);
  }

  PoolUsage usage() const { return ranges_->usage(); }

 private:
  HostBuffer block_;
  std::shared_ptr<RangePool> ranges_;
};

}  // namespace fenc
