// `fenc update`: sets and deletes a table's keys from CSV or Parquet files.
#pragma once

#include <ostream>
#include <string>

#include <absl/status/status.h>

#include "client/csv/options.h"

namespace fenc::client {

// Whatever was not given is empty.
struct UpdateArguments {
  std::string model;
  std::string set_file;
  std::string delete_file;
  std::string key;
  std::string value;
  std::string vectors;
  std::string table;
  bool compacts = false;
  CsvOptions csv;
};

absl::Status RunUpdate(const UpdateArguments& arguments, std::ostream& out);

}  // namespace fenc::client
