// Writes batches of outputs as one CSV file, which appears whole or not at all.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "client/csv/columns.h"
#include "client/files/staged_file.h"

namespace fenc::client {

class CsvWriter {
 public:
  // A name that ends in .tsv gets tabs, any other commas.
  static absl::StatusOr<CsvWriter> Create(const std::string& path);

  // The first batch also writes the header.
  absl::Status Append(const std::vector<OutputColumn>& columns, size_t rows);

  absl::Status Commit() { return file_.Commit(); }

 private:
  CsvWriter(StagedFile file, char separator);

  StagedFile file_;
  char separator_;
  bool started_ = false;
};

}  // namespace fenc::client
