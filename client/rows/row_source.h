// Reads CSV and Parquet files one after another, and cuts them into batches.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "client/cli/progress.h"
#include "client/csv/reader.h"
#include "client/rows/parquet.h"

namespace fenc::client {

// Rows as their file has them. Turning them into tensors is left to whoever takes the batch.
struct SourceBatch {
  int64_t rows() const { return csv != nullptr ? std::ssize(csv->lines()) : RowsOf(parquet); }
  // Such as: rows.csv: line 7
  std::string DescribeStart() const;

  std::string path;
  int64_t first_row = 0;            // In its file.
  std::unique_ptr<StoredRows> csv;  // One of these two.
  ArrowBatch parquet;
};

class RowSource {
 public:
  struct Options {
    WantedColumns wanted;
    CsvOptions csv;
    int64_t csv_rows = 1;  // In a batch, at most.
    size_t csv_bytes = SIZE_MAX;
    int64_t parquet_rows = 1;
  };

  RowSource(std::vector<std::string> paths, Options options)
      : paths_(std::move(paths)), options_(std::move(options)) {}

  // Nothing at the end. If no file has a row, there is still one batch, which shows the columns.
  absl::StatusOr<std::optional<SourceBatch>> Next();

 private:
  absl::Status Open(const std::string& path);
  absl::StatusOr<SourceBatch> Read(const std::string& path);

  const std::vector<std::string> paths_;
  const Options options_;
  size_t file_ = 0;
  std::optional<Progress> progress_;  // While a file is open.
  std::optional<CsvReader> csv_;
  std::unique_ptr<ParquetReader> parquet_;
  int64_t rows_read_ = 0;  // Of the open file.
  bool gave_a_batch_ = false;
};

}  // namespace fenc::client
