// Replaces each call of a function that the model defines with that function's nodes.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include <absl/status/status.h>

#include "engine/graph/graph.h"

namespace fenc {

struct LocalFunction {
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::map<std::string, Attribute> defaults;
  std::vector<Node> nodes;
};

// By domain, name and overload.
using LocalFunctions = std::map<std::tuple<std::string, std::string, std::string>, LocalFunction>;

// Afterwards no two values share a name, even in different subgraphs. The main graph's keep theirs.
absl::Status InlineFunctions(const LocalFunctions& functions, Graph& graph);

}  // namespace fenc
