// The columns of a CSV file that fill a model's inputs, and those that hold its outputs.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "client/csv/header.h"
#include "frames/schema.h"

namespace fenc::client {

struct InputColumns {
  frames::InputLayout layout;
  WantedColumns wanted;
};

// `named` is the value of --columns, and may be empty.
absl::StatusOr<InputColumns> ColumnsOfInputs(const frames::Schema& model,
                                             const std::vector<std::string>& named);

// One column of a batch. It views the batch's data, and a null has no data().
struct OutputColumn {
  std::string name;
  DataType datatype;
  std::vector<std::string_view> elements;
  bool is_kept = false;  // Its text is the user's own, and may be numbers.
};

std::vector<std::string> NamesOf(const std::vector<OutputColumn>& columns);

}  // namespace fenc::client
