// The standard asks for nodes in running order, but some exporters have written them in another.
#pragma once

#include <string>
#include <vector>

#include "engine/graph/graph.h"

namespace fenc {

// Its inputs, and what its subgraphs read from around them.
std::vector<std::string> ValuesReadBy(const Node& node);

// Puts each node after those that make its inputs. Nodes that are in order stay as they are, and a
// cycle is left for the planner to report.
void SortNodes(std::vector<Node>& nodes);

}  // namespace fenc
