// Host memory for one call's tensors. Fresh pages cost more than most steps do, so large buffers
// are reused, from one pool for the whole process.
#pragma once

#include <cstdint>

#include <absl/status/statusor.h>

#include "base/host_buffer.h"

namespace fenc {

// It never waits: what the pool has no room for is allocated afresh.
absl::StatusOr<HostBuffer> BorrowHostMemory(int64_t bytes);

}  // namespace fenc
