// Both of PyTorch's exporters spell EmbeddingBag as a Loop over the bags.
#pragma once

#include "engine/graph/graph.h"

namespace fenc {

// Makes each such Loop a Gather and a ListPool. An empty bag then gives zeros, as it did in
// training, whatever the Loop would have given. Returns whether there was any.
bool SimplifyEmbeddingBags(Graph& graph);

}  // namespace fenc
