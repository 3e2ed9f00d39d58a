// `fenc table`: turns columns of CSV files into a model of lookup tables.
#pragma once

#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "client/csv/options.h"
#include "client/table/source.h"

namespace fenc::client {

// Each list has one entry for every table, or one for all; or none, if its flag is optional.
struct TableArguments {
  std::vector<std::string> files;
  std::vector<std::string> keys;
  std::vector<std::string> values;
  std::vector<std::string> vectors;
  std::vector<std::string> poolings;
  std::vector<std::string> key_types;
  std::vector<std::string> value_types;
  std::vector<std::string> defaults;
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  std::string folder;
  CsvOptions csv;
};

// The tables that the arguments ask for. Any error is a mistake in usage.
absl::StatusOr<std::vector<TableSource>> TableSources(const TableArguments& arguments);

}  // namespace fenc::client
