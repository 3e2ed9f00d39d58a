#include "client/csv/batch.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <utility>

#include "base/quote.h"
#include "base/status.h"
#include "client/csv/cell.h"
#include "client/csv/number.h"

namespace fenc::client {
namespace {

// The cell to read in place of a missing integer or an empty text.
std::optional<std::string> StandInOf(const frames::InputColumn& column) {
  const std::optional<KeyValue>& key =
      column.datatype == DataType::kBytes ? column.empty_text : column.null;
  if (!key) return std::nullopt;
  return std::visit([](const auto& value) { return absl::StrCat(value); }, *key);
}

absl::Status ReadCell(const RowReader& reader, size_t column, DataType type,
                      const std::optional<std::string>& stand_in, std::string& element) {
  const std::string& cell = reader.cell(column);
  const bool is_text = type == DataType::kBytes;
  // NA is also a country, so only an empty text is missing.
  if (stand_in && (is_text ? cell.empty() : IsMissing(cell))) {
    return ParseCell(*stand_in, type, DecimalMark::kPoint, element);
  }
  if (is_text && cell.empty()) {
    return Invalid(reader.DescribeCell(column),
                   " is missing, but the model refuses unknown keys, or its tables and imputers "
                   "spell a missing text in different ways; fill it in");
  }
  return reader.Parse(column, type, element);
}

// `element` is the number in `cell`, as a T.
template <typename T>
bool IsRoundedWholeNumber(std::string_view cell, std::string_view element) {
  constexpr auto kExactBelow = static_cast<T>(uint64_t{1} << std::numeric_limits<T>::digits);
  T value = 0;
  element.copy(reinterpret_cast<char*>(&value), sizeof(T));
  return std::isfinite(value) && std::abs(value) >= kExactBelow && HasNoFraction(cell) &&
         !HasDigitsOf(cell, value);
}

// A rounded ID would be looked up as another one.
absl::Status CheckKeyIsExact(const RowReader& reader, size_t column, DataType type,
                             std::string_view element) {
  const std::string& cell = reader.cell(column);
  if ((type == DataType::kFp32 && IsRoundedWholeNumber<float>(cell, element)) ||
      (type == DataType::kFp64 && IsRoundedWholeNumber<double>(cell, element))) {
    return Invalid(
        reader.DescribeCell(column), " is a table's key, but ", NameOf(type), " would round it to ",
        FormatElement(element, type),
        ", which is another key; export the model with an integer input for this column");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Tensor>> ReadBatch(RowReader& reader, const frames::InputLayout& layout,
                                              size_t max_rows, size_t max_bytes,
                                              std::vector<int64_t>& lines) {
  if (const auto list = std::ranges::find(layout.columns, true, &frames::InputColumn::is_list);
      list != layout.columns.end()) {
    return Invalid(reader.path(), ": the model takes lists in ", Quote(list->name),
                   ", which CSV cannot hold; use Parquet");
  }
  const auto& inputs = layout.inputs;
  for (const auto& input : inputs) {
    if (FitsInCell(input.type.dtype)) continue;
    return Invalid("input ", Quote(input.name), " is ", ToString(input.type),
                   ", which CSV columns cannot fill; use .npy files");
  }
  std::vector<std::string> data(inputs.size());
  std::vector<std::optional<std::string>> stand_ins(layout.columns.size());
  std::ranges::transform(layout.columns, stand_ins.begin(), StandInOf);
  std::string element;
  for (size_t bytes = 0; lines.size() < max_rows && bytes < max_bytes;) {
    FENC_ASSIGN_OR_RETURN(const bool more, reader.Next());
    if (!more) break;
    lines.push_back(reader.line());
    for (size_t i = 0, column = 0; i < inputs.size(); ++i) {
      for (const size_t end = column + inputs[i].width; column < end; ++column) {
        FENC_RETURN_IF_ERROR(
            ReadCell(reader, column, inputs[i].type.dtype, stand_ins[column], element));
        if (layout.columns[column].holds_keys)
          FENC_RETURN_IF_ERROR(CheckKeyIsExact(reader, column, inputs[i].type.dtype, element));
        if (inputs[i].type.dtype == DataType::kBytes) {
          const auto length = static_cast<uint32_t>(element.size());
          data[i].append(reinterpret_cast<const char*>(&length), sizeof(length));
        }
        data[i] += element;
        bytes += element.size();
      }
    }
  }
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const TensorType& type = inputs[i].type;
    std::vector<int64_t> shape(type.shape.begin(), type.shape.end());
    shape[0] = std::ssize(lines);
    FENC_ASSIGN_OR_RETURN(Tensor tensor,
                          Tensor::FromRaw(inputs[i].name, type.dtype, shape, std::move(data[i])));
    tensors.push_back(std::move(tensor));
  }
  return tensors;
}

}  // namespace fenc::client
