// Batches of rows in Arrow's C++ form, which Parquet reads and writes. Arrow's headers are slow to
// compile, so the rest of the command sees only these functions.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "client/csv/columns.h"
#include "client/csv/row_reader.h"
#include "frames/column.h"
#include "frames/output_frame.h"

namespace arrow {
class RecordBatch;
class Status;
}  // namespace arrow

namespace fenc::client {

using ArrowBatch = std::shared_ptr<arrow::RecordBatch>;

absl::Status FromArrow(const arrow::Status& status);

int64_t RowsOf(const ArrowBatch& batch);
std::vector<std::string> NamesOf(const ArrowBatch& batch);

// The columns from `first` on.
ArrowBatch ColumnsFrom(const ArrowBatch& batch, size_t first);

// The first `count` columns, as frames read them. Nothing is copied.
absl::StatusOr<std::vector<frames::Column>> FrameColumnsOf(const ArrowBatch& batch, size_t count);

// The rest of the reader's rows, in its last columns, under these names and with these types:
// INT64, FP64 or BYTES. A missing number is a null.
absl::StatusOr<ArrowBatch> ReadLastColumns(RowReader& reader, std::span<const std::string> names,
                                           std::span<const DataType> types);

// The columns of `kept`, and then those of `outputs`.
absl::StatusOr<ArrowBatch> Join(const ArrowBatch& kept, const frames::OutputFrame& outputs);

// A batch's elements one by one. Dates, decimals and their like are spelled as text.
struct Cells {
  static absl::StatusOr<Cells> Of(const ArrowBatch& batch);

  std::vector<OutputColumn> columns;
  std::vector<std::shared_ptr<const void>> memory;
};

}  // namespace fenc::client
