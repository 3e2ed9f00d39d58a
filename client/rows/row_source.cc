#include "client/rows/row_source.h"

#include <algorithm>
#include <utility>

#include "base/status.h"

namespace fenc::client {

std::string SourceBatch::DescribeStart() const {
  if (csv == nullptr) return absl::StrCat(path, ": row ", first_row);
  return csv->lines().empty() ? path : absl::StrCat(path, ": line ", csv->lines().front());
}

absl::Status RowSource::Open(const std::string& path) {
  csv_.reset();
  parquet_.reset();
  rows_read_ = 0;
  progress_.emplace("running");
  if (IsParquet(path)) {
    FENC_ASSIGN_OR_RETURN(parquet_,
                          ParquetReader::Open(path, options_.wanted, options_.parquet_rows));
  } else {
    FENC_ASSIGN_OR_RETURN(CsvReader reader, CsvReader::Open(path, options_.wanted, options_.csv));
    csv_.emplace(std::move(reader));
  }
  return absl::OkStatus();
}

absl::StatusOr<SourceBatch> RowSource::Read(const std::string& path) {
  SourceBatch batch{.path = path, .first_row = rows_read_};
  if (csv_) {
    batch.csv = std::make_unique<StoredRows>(*csv_, options_.csv_rows, options_.csv_bytes);
  } else {
    FENC_ASSIGN_OR_RETURN(batch.parquet, parquet_->Next());
  }
  rows_read_ += batch.rows();
  progress_->Update(path, rows_read_,
                    csv_ ? csv_->fraction_read()
                         : static_cast<double>(rows_read_) /
                               static_cast<double>(std::max<int64_t>(parquet_->total_rows(), 1)));
  return batch;
}

absl::StatusOr<std::optional<SourceBatch>> RowSource::Next() {
  while (file_ < paths_.size()) {
    if (!progress_) FENC_RETURN_IF_ERROR(Open(paths_[file_]));
    FENC_ASSIGN_OR_RETURN(SourceBatch batch, Read(paths_[file_]));
    if (batch.csv != nullptr && !batch.csv->failure().ok()) {
      if (batch.rows() == 0) return batch.csv->failure();
      file_ = paths_.size();  // The batch gives the error, unless it has one above that.
    } else if (batch.rows() == 0) {
      progress_.reset();
      if (csv_) PrintNotes(*csv_);
      if (++file_ < paths_.size() || gave_a_batch_) continue;
    }
    gave_a_batch_ = true;
    return batch;
  }
  return std::nullopt;
}

}  // namespace fenc::client
