// Builds the perfect hash index (see HashLayout), one cache-sized partition at a time.
//
// A table of 100,000 keys gets 16 partitions of about 6,250 keys. Each has 1,570 buckets, with a
// one-byte pilot apiece, and enough slots to leave the fullest partition 90% full. PilotSearch
// chooses the pilots; each entry is then copied to the slot that its code and pilot give.
#pragma once

#include <optional>

#include <absl/status/statusor.h>

#include "kernels/table/index.h"

namespace fenc {

// Gives nothing if the table is empty or its codes are too uneven to place.
absl::StatusOr<std::optional<Index>> BuildHashIndex(const Table& table);

}  // namespace fenc
