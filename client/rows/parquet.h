// Reads and writes Parquet files a batch at a time, in memory that does not grow with the file.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include <absl/status/statusor.h>

#include "client/csv/header.h"
#include "client/rows/arrow_batch.h"

namespace fenc::client {

// Goes by the extension.
bool IsParquet(const std::string& path);

// Every error begins with the path.
class ParquetReader {
 public:
  static absl::StatusOr<std::unique_ptr<ParquetReader>> Open(const std::string& path,
                                                             const WantedColumns& wanted,
                                                             int64_t batch_rows);
  virtual ~ParquetReader() = default;

  // The wanted columns of the next `batch_rows` rows, or of fewer at the end. Past the end it gives
  // batches with no rows.
  virtual absl::StatusOr<ArrowBatch> Next() = 0;

  virtual int64_t total_rows() const = 0;
};

// The file appears whole or not at all.
class ParquetWriter {
 public:
  static absl::StatusOr<std::unique_ptr<ParquetWriter>> Create(const std::string& path);
  virtual ~ParquetWriter() = default;

  // The first batch decides the columns' types.
  virtual absl::Status Append(const ArrowBatch& batch) = 0;
  virtual absl::Status Commit() = 0;
};

}  // namespace fenc::client
