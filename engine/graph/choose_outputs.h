// Serves other tensors of a model than its own outputs, such as the features of a whole pipeline.
#pragma once

#include <string>
#include <vector>

#include <absl/status/status.h>

#include "engine/graph/graph.h"

namespace fenc {

// In place of a name: the tensor that the model's estimator is given. It is served as "features",
// unless the model uses that name.
inline constexpr char kBeforeEstimator[] = "before_estimator";

// Trees, a linear model, a support vector machine, or a layer of one of skl2onnx's networks.
bool IsEstimator(const Node& node);

// Drops the nodes that no output needs.
void DropUnneeded(Graph& graph);

// Drops the nodes that these outputs do not need, so those may have any operator.
absl::Status ChooseOutputs(const std::vector<std::string>& names, Graph& graph);

}  // namespace fenc
