// Builds the perfect hash index, one cache-sized partition at a time.
#pragma once

#include <optional>

#include <absl/status/statusor.h>

#include "kernels/table/index.h"

namespace fenc {

// Gives nothing if the table is empty or its codes are too uneven to place.
absl::StatusOr<std::optional<Index>> BuildHashIndex(const Table& table);

}  // namespace fenc
