// Reads the vectors that are a table's values: a .npy file's rows, or a Parquet column's lists.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "client/table/source.h"

namespace fenc::client {

absl::StatusOr<bool> HasVectors(const TableSource& source);

// Passes each vector's bytes to `take`, and gives their width. They have the source's value type,
// or else FP16 if they are stored so, or else FP32. There must be one for each of `keys`.
using TakeVector = absl::FunctionRef<absl::Status(DataType type, std::string_view vector)>;
absl::StatusOr<int64_t> ReadVectors(const TableSource& source, int64_t keys, TakeVector take);

// From the text of --default: a number for each element with commas between, or one for all.
absl::StatusOr<std::string> ParseVector(const std::string& text, DataType type, int64_t width);

}  // namespace fenc::client
