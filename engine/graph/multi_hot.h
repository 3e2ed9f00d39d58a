// Keras spells one-hot and multi-hot encoding as a bincount, which tf2onnx writes as some thirty
// nodes that sort the whole batch. This finds them, and writes a comparison with each category.
#pragma once

#include "engine/graph/graph.h"

namespace fenc {

// Returns whether there were any.
bool SimplifyMultiHot(Graph& graph);

}  // namespace fenc
