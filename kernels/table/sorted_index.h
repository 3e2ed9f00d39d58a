// Builds the directory of the sorted index (see directory.h). The entries are the table's own,
// not a copy. A group whose cells hold 1, 0, 2, 1, 0, 0, 1 and 1 entries stores the position of its
// first entry and the running totals 1, 1, 3, 4, 4, 4, 5 and 6, in four bits each.
#pragma once

#include <absl/status/statusor.h>

#include "kernels/table/index.h"

namespace fenc {

absl::StatusOr<Index> BuildSortedIndex(const Table& table, Device reader);

}  // namespace fenc
