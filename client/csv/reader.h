// Reads chosen columns of a CSV file, a row at a time. Every error begins with the path.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "base/data_type.h"
#include "client/csv/header.h"
#include "client/csv/options.h"
#include "client/csv/record_reader.h"

namespace fenc::client {

// A `column` counts among the wanted columns, not among the file's.
class CsvReader {
 public:
  static absl::StatusOr<CsvReader> Open(const std::string& path, const WantedColumns& wanted,
                                        const CsvOptions& options);

  // Moves to the next row. False at the end.
  absl::StatusOr<bool> Next();

  const std::string& cell(size_t column) const { return row_.cells[header_.columns[column]]; }
  absl::Status Parse(size_t column, DataType type, std::string& element) const;

  // Such as: rows.csv: line 7, column "id": "x"
  std::string DescribeCell(size_t column) const;
  const std::string& name(size_t column) const;

  const std::string& path() const { return path_; }
  int64_t line() const { return row_.line; }
  int64_t rows_read() const { return rows_read_; }
  DecimalMark decimal() const { return options_.decimal; }
  // From 0 to 1. Always 0 for a pipe.
  double fraction_read() const;

  // The choices made so far that the user may not expect.
  std::vector<std::string> Notes() const;

 private:
  CsvReader(std::string path, const CsvOptions& options, Header header, RecordReader records);

  void NotePadding();
  // An ending for an error in the first row, which may come of taking a title for the header.
  std::string HeaderDoubt() const;

  std::string path_;
  CsvOptions options_;
  Header header_;
  RecordReader records_;
  Record row_;
  size_t file_bytes_ = 0;
  int64_t rows_read_ = 0;
  int64_t blank_rows_ = 0;  // Those that no flag has explained.
  int64_t first_blank_line_ = 0;
  std::string first_padded_;
};

}  // namespace fenc::client
