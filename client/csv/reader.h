// Reads chosen columns of a CSV file, a row at a time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "client/csv/header.h"
#include "client/csv/options.h"
#include "client/csv/record_reader.h"
#include "client/csv/row_reader.h"

namespace fenc::client {

class CsvReader final : public RowReader {
 public:
  static absl::StatusOr<CsvReader> Open(const std::string& path, const WantedColumns& wanted,
                                        const CsvOptions& options);

  absl::StatusOr<bool> Next() override;
  const std::string& cell(size_t column) const override {
    return row_.cells[header_.columns[column]];
  }
  double fraction_read() const override;
  std::vector<std::string> Notes() const override;

 private:
  CsvReader(std::string path, const CsvOptions& options, Header header, RecordReader records);

  void NotePadding();

  CsvOptions options_;
  Header header_;
  RecordReader records_;
  Record row_;
  size_t file_bytes_ = 0;
  int64_t blank_rows_ = 0;  // Those that no flag has explained.
  int64_t first_blank_line_ = 0;
  std::string first_padded_;
};

}  // namespace fenc::client
