// skl2onnx spells FeatureHasher with a whole one-hot row for each string, and then a sum of those.
#pragma once

#include "engine/graph/graph.h"

namespace fenc {

// Makes each such sum a ListCount of the strings' buckets, weighted by their signs. Returns whether
// there was any.
bool SimplifyFeatureHashers(Graph& graph);

}  // namespace fenc
