#include "client/table/vectors.h"

#include <cmath>
#include <fstream>

#include <absl/strings/str_split.h>

#include "base/status.h"
#include "client/csv/number.h"
#include "client/files/npy.h"
#include "client/rows/parquet.h"
#include "engine/ops/lists.h"
#include "frames/numbers.h"

namespace fenc::client {
namespace {

constexpr int64_t kBatchRows = 4096;

absl::StatusOr<std::unique_ptr<ParquetReader>> OpenValues(const TableSource& source,
                                                          int64_t batch_rows) {
  const WantedColumns wanted{.names = {source.value},
                             .advice = "give --key and --value names from the header"};
  return ParquetReader::Open(source.path, wanted, batch_rows);
}

// Converts columns of vectors, one after another.
class Converter {
 public:
  Converter(std::optional<DataType> type, TakeVector take) : type_(type), take_(take) {}

  int64_t rows() const { return rows_; }
  int64_t width() const { return width_; }

  absl::Status Add(const frames::Column& lists) {
    if (!IsFloat(lists.datatype()) && !IsInteger(lists.datatype()))
      return Invalid("column ", Quote(lists.name()), " does not hold numbers");
    const DataType type =
        type_.value_or(lists.datatype() == DataType::kFp16 ? DataType::kFp16 : DataType::kFp32);
    const std::span<const int64_t> offsets = lists.list_offsets();
    if (rows_ == 0) width_ = offsets[1];
    if (!Bag::CanPick({type, {0, std::max<int64_t>(width_, 1)}})) {
      return Invalid("a table cannot hold vectors of ", width_, " ", NameOf(type),
                     "; they are half or float, of up to 2^20");
    }
    const frames::ReadRules rules{.rounds = true, .first_row = rows_};
    for (int64_t row = 0; row < lists.height(); ++row) {
      const int64_t length = offsets[row + 1] - offsets[row];
      if (length == width_ && length > 0) continue;
      return Invalid("column ", Quote(lists.name()), ", row ", rows_ + row, ": ",
                     length == 0 ? "it is empty or null"
                                 : absl::StrCat("it has ", length,
                                                " numbers, but the first row has ", width_));
    }
    FENC_ASSIGN_OR_RETURN(const HostBuffer all, HostBuffer::Allocate(lists.rows() * SizeOf(type)));
    FENC_RETURN_IF_ERROR(
        frames::ReadNumbers(lists, {.datatype = type}, rules, 0, lists.rows(), all.data(), 1));
    const int64_t bytes = width_ * SizeOf(type);
    for (int64_t row = 0; row < lists.height(); ++row) {
      FENC_RETURN_IF_ERROR(
          take_(type, {all.data<char>() + row * bytes, static_cast<size_t>(bytes)}));
    }
    rows_ += lists.height();
    return absl::OkStatus();
  }

 private:
  const std::optional<DataType> type_;
  const TakeVector take_;
  int64_t rows_ = 0;
  int64_t width_ = 0;
};

absl::Status ConvertParquet(const TableSource& source, Converter& converter) {
  FENC_ASSIGN_OR_RETURN(const auto file, OpenValues(source, kBatchRows));
  while (true) {
    FENC_ASSIGN_OR_RETURN(const ArrowBatch batch, file->Next());
    if (RowsOf(batch) == 0) return absl::OkStatus();
    FENC_ASSIGN_OR_RETURN(const std::vector<frames::Column> columns, FrameColumnsOf(batch, 1));
    FENC_RETURN_IF_ERROR(Annotate(converter.Add(columns[0]), source.path));
  }
}

// Some of a matrix's rows, as a column of lists that points into it.
absl::StatusOr<frames::Column> RowsAsLists(const Tensor& matrix, int64_t first, int64_t count) {
  struct Lists {
    const void* buffers[2];
    ArrowArray items;
    ArrowArray* children[1];
  };
  auto* lists = new Lists{{nullptr, matrix.view().data}};
  lists->items = {.length = Product(matrix.shape()), .n_buffers = 2, .buffers = lists->buffers};
  lists->children[0] = &lists->items;
  ArrowArray array{
      .length = count,
      .offset = first,
      .n_buffers = 1,
      .n_children = 1,
      .buffers = lists->buffers,
      .children = lists->children,
      .release = [](ArrowArray* owned) { delete static_cast<Lists*>(owned->private_data); },
      .private_data = lists};
  ArrowSchema item{.format = frames::ArrowFormatOf(matrix.datatype())};
  ArrowSchema* children[] = {&item};
  const std::string format = absl::StrCat("+w:", matrix.shape()[1]);
  ArrowSchema schema{.format = format.c_str(), .n_children = 1, .children = children};
  return frames::Column::FromArray(matrix.name(), schema, array);
}

absl::Status ConvertNpy(const std::string& path, Converter& converter) {
  std::ifstream file(path, std::ios::binary);
  if (!file) return absl::ErrnoToStatus(errno, "cannot read");
  FENC_ASSIGN_OR_RETURN(const Tensor matrix, ReadNpy(file, "vectors"));
  if (matrix.shape().size() != 2 || frames::ArrowFormatOf(matrix.datatype()) == nullptr) {
    return Invalid("it is ", NameOf(matrix.datatype()), " ", FormatShape(matrix.shape()),
                   "; expected a matrix with a row for each key");
  }
  for (int64_t first = 0; first < matrix.shape()[0]; first += kBatchRows) {
    FENC_ASSIGN_OR_RETURN(
        const frames::Column lists,
        RowsAsLists(matrix, first, std::min(kBatchRows, matrix.shape()[0] - first)));
    FENC_RETURN_IF_ERROR(converter.Add(lists));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<bool> HasVectors(const TableSource& source) {
  if (source.value.empty() || !IsParquet(source.path)) return !source.vectors.empty();
  FENC_ASSIGN_OR_RETURN(const auto file, OpenValues(source, 1));
  FENC_ASSIGN_OR_RETURN(const ArrowBatch batch, file->Next());
  // Frames refuse some types that a cell can hold, such as dates.
  const absl::StatusOr<std::vector<frames::Column>> columns = FrameColumnsOf(batch, 1);
  return columns.ok() && columns->front().is_list();
}

absl::StatusOr<int64_t> ReadVectors(const TableSource& source, int64_t keys, TakeVector take) {
  Converter converter(source.value_type, take);
  FENC_RETURN_IF_ERROR(source.vectors.empty()
                           ? ConvertParquet(source, converter)
                           : Annotate(ConvertNpy(source.vectors, converter), source.vectors));
  if (converter.rows() == keys) return converter.width();
  return Invalid(source.path, " has ", keys, " keys, but there are ", converter.rows(), " vectors");
}

absl::StatusOr<std::string> ParseVector(const std::string& text, DataType type, int64_t width) {
  const std::vector<std::string_view> cells = absl::StrSplit(text, ',');
  if (cells.size() != 1 && std::ssize(cells) != width) {
    return Invalid("--default has ", cells.size(), " numbers; give one, or one for each of ",
                   width);
  }
  std::string vector(width * SizeOf(type), '\0');
  for (int64_t i = 0; i < width; ++i) {
    const std::string_view cell = cells[i % cells.size()];
    const absl::StatusOr<float> number = ParseNumber<float>(cell, DecimalMark::kPoint);
    if (!number.ok()) return Invalid("--default ", Quote(cell), " ", number.status().message());
    if (std::isfinite(*number) && !std::isfinite(FromWord<float>(Narrow(type, ToWord(*number)))))
      return Invalid("--default ", Quote(cell), " is out of range for ", NameOf(type));
    StoreWord(type, vector.data(), i, ToWord(*number));
  }
  return vector;
}

}  // namespace fenc::client
