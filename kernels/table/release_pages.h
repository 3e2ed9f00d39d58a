// Gives memory back to the system at once, which freeing a buffer of middling size does not.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <memory>

#include "base/host_buffer.h"

namespace fenc {

// The buffer's bytes from `offset` on must not be read again.
inline void ReleasePages(const HostBuffer& buffer, int64_t offset = 0) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  void* start = buffer.data() + offset;
  auto bytes = static_cast<size_t>(buffer.size() - offset);
  if (std::align(page, page, start, bytes) != nullptr)
    madvise(start, bytes / page * page, MADV_DONTNEED);
}

}  // namespace fenc
