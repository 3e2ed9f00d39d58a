#include "engine/runtime/host_pool.h"

#include "engine/runtime/buffer_pool.h"

namespace fenc {

absl::StatusOr<HostBuffer> BorrowHostMemory(int64_t bytes) {
  constexpr int64_t kPoolBytes = 256 << 20;  // Only the pages that have been used are resident.
  constexpr int64_t kMinPooledBytes = 128 << 10;
  if (bytes >= kMinPooledBytes) {
    static const auto& pool =
        *new BufferPool(HostBuffer::Allocate(kPoolBytes).value_or(HostBuffer{}));
    if (std::optional<HostBuffer> lent = pool.TryToBorrow(bytes)) return *std::move(lent);
  }
  return HostBuffer::Allocate(bytes);
}

}  // namespace fenc
