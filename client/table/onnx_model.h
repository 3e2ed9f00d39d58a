// Encodes tables as an ONNX model, with a LabelEncoder for each.
#pragma once

#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "client/table/table.h"

namespace fenc::client {

// Takes the elements that are in memory out of `tables`, whose columns must have been finished.
absl::StatusOr<std::string> EncodeModel(std::vector<Table>& tables);

}  // namespace fenc::client
