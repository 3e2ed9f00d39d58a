// Reads one lookup table from a CSV or Parquet file, into the form in which a model stores it.
#pragma once

#include <string>

#include <absl/status/statusor.h>

#include "client/table/source.h"
#include "client/table/stored_column.h"

namespace fenc::client {

struct Table {
  std::string input_name;
  std::string output_name;
  StoredColumn keys;
  StoredColumn values;
  StoredColumn default_value;
  int64_t width = 0;    // Of each value, if they are vectors.
  std::string pooling;  // As in its source.
};

// Large columns are staged in `folder`. Duplicate keys are kept, and reported on stderr.
absl::StatusOr<Table> ReadTable(const TableSource& source, const std::string& folder);

// Reads one cell as a key or a value of that type, unless that would lose an ID's digits.
absl::Status ParseEntry(const RowReader& row, size_t column, DataType type, std::string& element);

}  // namespace fenc::client
