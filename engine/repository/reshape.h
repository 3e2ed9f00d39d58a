// Follows `reshape` in Triton's config.pbtxt, by putting Reshape nodes around a graph.
#pragma once

#include <span>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "engine/graph/graph.h"

namespace fenc {

// An input or output that has one shape for clients and another for the model. The free dimensions
// of the two correspond in order, so [-1, 1, -1] and [-1, -1] are a pair.
struct PortReshape {
  std::string name;
  bool is_input = true;
  Shape outer;  // For clients.
  Shape inner;  // For the model.
};

// A port that the graph lacks is passed over, with a warning.
absl::Status ApplyReshapes(std::span<const PortReshape> reshapes, Graph& graph,
                           std::vector<std::string>& warnings);

}  // namespace fenc
