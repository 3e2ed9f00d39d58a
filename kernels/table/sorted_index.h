// Builds the directory of the sorted index. The entries are the table's own, not a copy.
#pragma once

#include <absl/status/statusor.h>

#include "kernels/table/index.h"

namespace fenc {

absl::StatusOr<Index> BuildSortedIndex(const Table& table);

}  // namespace fenc
