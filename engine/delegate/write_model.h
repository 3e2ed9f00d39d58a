// Writes a part of a model as an ONNX file, for ONNX Runtime. All its data is inside, so that
// ONNX Runtime never opens a file.
#pragma once

#include <string>

#include <absl/status/statusor.h>

#include "engine/graph/graph.h"

namespace fenc {

absl::StatusOr<std::string> WriteModel(const Graph& graph);

}  // namespace fenc
