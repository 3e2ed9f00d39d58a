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
};

// Large columns are staged in `folder`. Duplicate keys are kept, and reported on stderr.
absl::StatusOr<Table> ReadTable(const TableSource& source, const std::string& folder);

}  // namespace fenc::client
