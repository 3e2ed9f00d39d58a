#include "client/csv/batch.h"

#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <utility>

#include "base/status.h"
#include "client/csv/cell.h"
#include "client/csv/number.h"

namespace fenc::client {
namespace {

absl::Status ReadCell(const CsvReader& reader, size_t column, DataType type,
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
absl::Status CheckKeyIsExact(const CsvReader& reader, size_t column, DataType type,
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

absl::StatusOr<std::vector<Tensor>> ReadBatch(CsvReader& reader, const InputColumns& columns,
                                              size_t max_rows, size_t max_bytes,
                                              std::vector<int64_t>& lines) {
  const std::vector<TensorSpec>& inputs = columns.inputs;
  std::vector<std::string> data(inputs.size());
  std::vector<size_t> widths(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) widths[i] = RowWidth(inputs[i].shape);
  std::string element;
  for (size_t bytes = 0; lines.size() < max_rows && bytes < max_bytes;) {
    FENC_ASSIGN_OR_RETURN(const bool more, reader.Next());
    if (!more) break;
    lines.push_back(reader.line());
    for (size_t i = 0, column = 0; i < inputs.size(); ++i) {
      for (const size_t end = column + widths[i]; column < end; ++column) {
        FENC_RETURN_IF_ERROR(
            ReadCell(reader, column, inputs[i].datatype, columns.stand_ins[column], element));
        if (columns.holds_keys[column])
          FENC_RETURN_IF_ERROR(CheckKeyIsExact(reader, column, inputs[i].datatype, element));
        if (inputs[i].datatype == DataType::kBytes) {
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
    auto [name, datatype, shape] = inputs[i];
    shape[0] = std::ssize(lines);
    FENC_ASSIGN_OR_RETURN(Tensor tensor,
                          Tensor::FromRaw(name, datatype, shape, std::move(data[i])));
    tensors.push_back(std::move(tensor));
  }
  return tensors;
}

}  // namespace fenc::client
