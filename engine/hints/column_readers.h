// Finds what reads each column of a model's integer and text inputs: which tables, which imputers,
// and whether anything else does.
#pragma once

#include <optional>
#include <vector>

#include "engine/plan/missing_keys.h"
#include "engine/plan/plan.h"

namespace fenc {

struct TableReader {
  int table = 0;  // In plan.tables.
  bool unknown_fails = false;
  bool is_one_hot = false;
};

struct ColumnReaders {
  std::vector<TableReader> tables;
  std::vector<KeyValue> compared_with;  // By Equal.
  std::vector<KeyValue> imputed;        // The value that each imputer replaces.
  std::vector<int> tables_after_imputer;
  bool used_as_number = false;  // In arithmetic, as a position, or as an output.
  // The integers that the column's type holds, and that every cast on the way keeps.
  int64_t lowest = INT64_MIN;
  int64_t highest = INT64_MAX;
};

// For each input: an entry for each column of a row, or one for all if the width is free or very
// large. Other types of input have none. A model too large to follow gives each column an entry
// that is `std::nullopt`. The nodes must not be fused yet.
using InputReaders = std::vector<std::vector<std::optional<ColumnReaders>>>;
InputReaders FindColumnReaders(const Plan& plan);

}  // namespace fenc
