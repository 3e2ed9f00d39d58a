#include "client/csv/columns.h"

#include <algorithm>
#include <utility>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "base/quote.h"
#include "base/status.h"
#include "client/csv/cell.h"

namespace fenc::client {
namespace {

constexpr size_t kMaxColumns = size_t{1} << 20;

absl::Status NoColumnsError(const char* role, const TensorSpec& tensor, std::string_view why) {
  return Invalid(role, " ", Quote(tensor.name), " is ", NameOf(tensor.datatype), " ",
                 FormatShape(tensor.shape), ", ", why, "; use .npy files");
}

}  // namespace

size_t RowWidth(const Shape& shape) {
  return ByteSize({DataType::kUint8, {shape.begin() + 1, shape.end()}}).value_or(0);
}

std::vector<std::string> ColumnNames(const std::string& tensor, size_t width) {
  if (width == 1) return {tensor};
  std::vector<std::string> names(width);
  for (size_t i = 0; i < width; ++i) names[i] = absl::StrCat(tensor, "_", i);
  return names;
}

absl::StatusOr<InputColumns> ColumnsOfInputs(const ModelDescription& model,
                                             const std::vector<std::string>& named) {
  InputColumns columns{.inputs = model.inputs};
  std::vector<std::string>& names = columns.wanted.names;
  if (model.inputs.empty()) return Invalid("model ", Quote(model.name), " has no inputs to read");
  const bool alone = model.inputs.size() == 1;
  for (TensorSpec& input : columns.inputs) {
    if (alone && input.shape.size() == 2 && input.shape[1] < 0) {
      if (named.empty()) {
        return Invalid("input ", Quote(input.name),
                       " takes any number of columns; list them with --columns");
      }
      input.shape[1] = std::ssize(named);
    }
    const size_t width = input.shape.empty() ? 0 : RowWidth(input.shape);
    if (width == 0 || width > kMaxColumns || !FitsInCell(input.datatype)) {
      return NoColumnsError("input", input, "which CSV columns cannot fill");
    }
    for (std::string& name : ColumnNames(input.name, width)) names.push_back(std::move(name));
    const bool is_text = input.datatype == DataType::kBytes;
    columns.stand_ins.resize(names.size(), is_text ? std::optional<std::string>("") : std::nullopt);
  }
  columns.holds_keys.resize(names.size());
  if (!named.empty() && named.size() != names.size()) {
    return Invalid("--columns lists ", named.size(), ", but model ", Quote(model.name), " takes ",
                   names.size(), ": ", QuoteList(names));
  }
  if (!named.empty()) {
    columns.wanted = {.names = named, .advice = "correct --columns"};
    return columns;
  }
  columns.wanted.advice = absl::StrFormat(
      "name the columns in a header as the model does, or list the %d to use with --columns",
      names.size());
  return columns;
}

absl::StatusOr<std::vector<OutputColumn>> ColumnsOfOutputs(const std::vector<Tensor>& outputs,
                                                           size_t rows) {
  std::vector<OutputColumn> columns;
  for (const Tensor& output : outputs) {
    const TensorSpec spec{output.name(), output.datatype(), output.shape()};
    if (spec.shape.empty() || std::cmp_not_equal(spec.shape[0], rows)) {
      return NoColumnsError("output", spec, absl::StrCat("not a row for each of ", rows, " sent"));
    }
    const size_t width = RowWidth(spec.shape);
    if (width > kMaxColumns || !FitsInCell(spec.datatype)) {
      return NoColumnsError("output", spec, "which CSV columns cannot hold");
    }
    const std::vector<std::string_view> elements = ElementsOf(output);
    std::vector<std::string> names = ColumnNames(spec.name, width);
    for (size_t i = 0; i < width; ++i) {
      columns.push_back({std::move(names[i]), spec.datatype, std::vector<std::string_view>(rows)});
      for (size_t row = 0; row < rows; ++row) {
        columns.back().elements[row] = elements[row * width + i];
      }
    }
  }
  return columns;
}

std::vector<std::string> NamesOf(const std::vector<OutputColumn>& columns) {
  std::vector<std::string> names(columns.size());
  std::ranges::transform(columns, names.begin(), &OutputColumn::name);
  return names;
}

}  // namespace fenc::client
