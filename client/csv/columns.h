// Lays a model's tensors out as columns: the first dimension is the row, the rest are flattened.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "base/tensor.h"
#include "client/csv/header.h"
#include "client/model.h"

namespace fenc::client {

struct InputColumns {
  std::vector<TensorSpec> inputs;  // With every dimension but the first known.
  WantedColumns wanted;            // Those of each input in turn.
  // For each of those columns, the cell to read in place of a missing integer or an empty text.
  // Without one, such a cell is an error.
  std::vector<std::optional<std::string>> stand_ins;
  // For each of those columns, whether a table takes its keys from it, if it is of floats.
  std::vector<bool> holds_keys;
};

// `named` is the value of --columns, and may be empty. An empty text stands for itself.
absl::StatusOr<InputColumns> ColumnsOfInputs(const ModelDescription& model,
                                             const std::vector<std::string>& named);

// The number of cells in a row of a tensor whose later dimensions are all known.
size_t RowWidth(const Shape& shape);

// NAME for a tensor one cell wide, else NAME_0, NAME_1...
std::vector<std::string> ColumnNames(const std::string& tensor, size_t width);

// One column of a batch's outputs. It views their data.
struct OutputColumn {
  std::string name;
  DataType datatype;
  std::vector<std::string_view> elements;
};

// Fails unless each output has `rows` rows.
absl::StatusOr<std::vector<OutputColumn>> ColumnsOfOutputs(const std::vector<Tensor>& outputs,
                                                           size_t rows);

std::vector<std::string> NamesOf(const std::vector<OutputColumn>& columns);

}  // namespace fenc::client
