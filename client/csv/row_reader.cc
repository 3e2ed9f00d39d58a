#include "client/csv/row_reader.h"

#include "base/quote.h"
#include "base/status.h"
#include "client/csv/cell.h"

namespace fenc::client {

absl::Status RowReader::Parse(size_t column, DataType type, std::string& element) const {
  const absl::Status status = ParseCell(cell(column), type, decimal(), element);
  if (status.ok()) return absl::OkStatus();
  return Invalid(DescribeCell(column), " ", status.message(), " (the column is read as ",
                 NameOf(type), ")", Doubt());
}

std::string RowReader::DescribeRow() const { return absl::StrCat(state_.line_word, " ", line()); }

std::string RowReader::DescribeCell(size_t column) const {
  return absl::StrCat(path(), ": ", DescribeRow(), ", column ", Quote(name(column)), ": ",
                      Quote(cell(column)));
}

StoredRows::StoredRows(RowReader& source, size_t max_rows, size_t max_bytes)
    : RowReader(source.state_) {
  for (size_t bytes = 0; size() < max_rows && bytes < max_bytes;) {
    const absl::StatusOr<bool> more = source.Next();
    failure_ = more.status();
    if (!more.value_or(false)) return;
    lines_.push_back(source.line());
    for (size_t column = 0; column < column_count(); ++column)
      bytes += cells_.emplace_back(source.cell(column)).size();
  }
}

void StoredRows::Rewind() { state_.rows_read -= static_cast<int64_t>(std::exchange(next_, 0)); }

absl::StatusOr<bool> StoredRows::Next() {
  if (next_ == size()) return failure_.ok() ? absl::StatusOr<bool>(false) : failure_;
  state_.line = lines_[next_++];
  ++state_.rows_read;
  return true;
}

}  // namespace fenc::client
