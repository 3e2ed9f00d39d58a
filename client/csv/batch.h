// Turns the next rows of a CSV file into a model's inputs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <absl/status/statusor.h>

#include "base/tensor.h"
#include "client/csv/row_reader.h"
#include "frames/schema.h"

namespace fenc::client {

// Gives a tensor for each input, and adds the line of each row to `lines`.
absl::StatusOr<std::vector<Tensor>> ReadBatch(RowReader& reader, const frames::InputLayout& layout,
                                              size_t max_rows, size_t max_bytes,
                                              std::vector<int64_t>& lines);

}  // namespace fenc::client
