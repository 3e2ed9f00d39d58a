// Where a table comes from, and a pass over its rows.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <absl/status/statusor.h>

#include "base/data_type.h"
#include "client/csv/options.h"
#include "client/csv/row_reader.h"

namespace fenc::client {

struct TableSource {
  std::string path;
  CsvOptions csv;
  std::string key;
  std::string value;                   // Empty for the row's position.
  std::string vectors;                 // A .npy file with a vector for each row, in its place.
  std::string pooling;                 // For vectors: "sum", "mean" or "max" of a list of keys.
  std::optional<DataType> key_type;    // Inferred if absent.
  std::optional<DataType> value_type;  // Likewise.
  std::optional<std::string> default_value;
  std::string input_name;
  std::string output_name;
};

// The columns of the reader that ScanRows visits.
inline constexpr size_t kKeyColumn = 0;
inline constexpr size_t kValueColumn = 1;

// Shows `activity` as its progress. Gives the spent reader, for its notes and its count.
absl::StatusOr<std::unique_ptr<RowReader>> ScanRows(
    const TableSource& source, const char* activity,
    const std::function<absl::Status(const RowReader&)>& visit);

}  // namespace fenc::client
