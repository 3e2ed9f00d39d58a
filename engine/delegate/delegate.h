// Hands the nodes that fenc cannot run to ONNX Runtime's CPU library.
#pragma once

#include <absl/status/statusor.h>

#include "engine/graph/graph.h"
#include "engine/ops/operation.h"
#include "engine/options.h"

namespace fenc {

// Whether it is a tree ensemble or a support vector machine, on rows of a fixed width. Each row of
// its outputs depends on one row of its input, so their shapes are known before it runs.
bool PredictsEachRow(const Node& node, const TensorType& input);

// An operation from the inputs of `part` to its outputs. It has late outputs, unless `part` is one
// node that predicts each row.
absl::StatusOr<OperationPtr> Delegate(Graph part, const TableOptions& tables);

}  // namespace fenc
