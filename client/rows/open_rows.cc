#include "client/rows/open_rows.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/status.h"
#include "client/csv/cell.h"
#include "client/csv/reader.h"
#include "client/rows/parquet.h"

namespace fenc::client {
namespace {

// Spells each cell as a CSV file would, with digits that read back exactly, so that one set of
// rules converts both formats.
class ParquetRows final : public RowReader {
 public:
  ParquetRows(const std::string& path, std::unique_ptr<ParquetReader> file)
      : RowReader({.path = path, .line_word = "row"}), file_(std::move(file)) {}

  absl::Status ReadBatch() {
    FENC_ASSIGN_OR_RETURN(const ArrowBatch batch, file_->Next());
    absl::StatusOr<Cells> cells = Cells::Of(batch);
    if (!cells.ok()) return Annotate(cells.status(), path());
    cells_ = *std::move(cells);
    state_.names = NamesOf(batch);
    texts_.resize(column_count());
    rows_ = RowsOf(batch);
    next_ = 0;
    return absl::OkStatus();
  }

  absl::StatusOr<bool> Next() override {
    if (next_ == rows_) FENC_RETURN_IF_ERROR(ReadBatch());
    if (rows_ == 0) return false;
    state_.line = state_.rows_read++;
    ++next_;
    for (size_t i = 0; i < texts_.size(); ++i)
      texts_[i] = IsNull(i) ? "" : FormatElement(Element(i), cells_.columns[i].datatype);
    return true;
  }

  const std::string& cell(size_t column) const override { return texts_[column]; }

  absl::Status Parse(size_t column, DataType type, std::string& element) const override {
    if (IsNull(column) && !IsFloat(type))
      return Invalid(DescribeCell(column), " is null; fill it in, or drop its row");
    const DataType stored = cells_.columns[column].datatype;
    if (!IsNull(column) && type == stored) {
      element = Element(column);
      return absl::OkStatus();
    }
    if (!IsNull(column) && type != DataType::kBytes) FENC_RETURN_IF_ERROR(Respell(column, type));
    return RowReader::Parse(column, type, element);
  }

  std::optional<DataType> stored_type(size_t column) const override {
    return cells_.columns[column].datatype;
  }

  double fraction_read() const override {
    return static_cast<double>(rows_read()) /
           static_cast<double>(std::max<int64_t>(file_->total_rows(), 1));
  }

 private:
  // The shortest digits of a number read back exactly only as its own type.
  absl::Status Respell(size_t column, DataType wanted) const {
    const DataType stored = cells_.columns[column].datatype;
    const char* const bytes = Element(column).data();
    if (stored == DataType::kBool) texts_[column] = *bytes != 0 ? "1" : "0";
    if (!IsFloat(stored)) return absl::OkStatus();
    const bool is_single = stored == DataType::kFp32;
    const double value = is_single ? *reinterpret_cast<const float*>(bytes)
                                   : *reinterpret_cast<const double*>(bytes);
    if (IsFloat(wanted)) {
      texts_[column] =
          FormatElement({reinterpret_cast<const char*>(&value), sizeof(value)}, DataType::kFp64);
    } else if (std::abs(value) >= (is_single ? 0x1p24 : 0x1p53)) {
      return Invalid(DescribeCell(column),
                     " was saved as a float and may have lost digits; export it as an integer");
    } else if (value == std::trunc(value)) {
      texts_[column] = absl::StrCat(static_cast<int64_t>(value));
    }
    return absl::OkStatus();
  }

  std::string_view Element(size_t column) const {
    return cells_.columns[column].elements[next_ - 1];
  }
  bool IsNull(size_t column) const { return Element(column).data() == nullptr; }

  std::unique_ptr<ParquetReader> file_;
  Cells cells_;
  int64_t rows_ = 0;  // In the batch.
  int64_t next_ = 0;
  mutable std::vector<std::string> texts_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<RowReader>> OpenRows(const std::string& path,
                                                    const WantedColumns& wanted,
                                                    const CsvOptions& csv) {
  if (!IsParquet(path)) {
    FENC_ASSIGN_OR_RETURN(CsvReader reader, CsvReader::Open(path, wanted, csv));
    return std::make_unique<CsvReader>(std::move(reader));
  }
  constexpr int64_t kBatchCells = 1 << 18;
  FENC_ASSIGN_OR_RETURN(
      auto file, ParquetReader::Open(path, wanted, 1 + kBatchCells / std::ssize(wanted.names)));
  auto rows = std::make_unique<ParquetRows>(path, std::move(file));
  FENC_RETURN_IF_ERROR(rows->ReadBatch());
  return rows;
}

}  // namespace fenc::client
