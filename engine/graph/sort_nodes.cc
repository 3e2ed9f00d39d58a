#include "engine/graph/sort_nodes.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

namespace fenc {

std::vector<std::string> ValuesReadBy(const Node& node) {
  std::vector<std::string> names = node.inputs;
  for (const auto& [key, attribute] : node.attributes) {
    const auto* subgraph = std::get_if<Subgraph>(&attribute);
    if (subgraph == nullptr) continue;
    const Graph& graph = **subgraph;
    absl::flat_hash_set<std::string> known;  // Its own, or listed already.
    for (const GraphInput& input : graph.inputs) known.insert(input.name);
    for (const auto& [name, constant] : graph.constants) known.insert(name);
    for (const Node& member : graph.nodes)
      known.insert(member.outputs.begin(), member.outputs.end());
    const auto note = [&](const std::string& name) {
      if (known.insert(name).second) names.push_back(name);
    };
    for (const Node& member : graph.nodes) {
      for (const std::string& name : ValuesReadBy(member)) note(name);
    }
    for (const GraphOutput& output : graph.outputs) note(output.name);
  }
  std::erase(names, "");
  return names;
}

void SortNodes(std::vector<Node>& nodes) {
  absl::flat_hash_map<std::string_view, size_t> makers;
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const std::string& name : nodes[i].outputs) makers.emplace(name, i);
  }
  // Depth first, with a stack of its own, as a chain may be as long as the model.
  std::vector<size_t> order;
  std::vector<bool> seen(nodes.size());
  std::vector<std::pair<size_t, std::vector<std::string>>> path;  // Each with its unvisited inputs.
  const auto enter = [&](size_t i) {
    if (!seen[i]) path.emplace_back(i, ValuesReadBy(nodes[i]));
    seen[i] = true;
  };
  for (size_t root = 0; root < nodes.size(); ++root) {
    for (enter(root); !path.empty();) {
      auto& [node, unvisited] = path.back();
      if (unvisited.empty()) {
        order.push_back(node);
        path.pop_back();
        continue;
      }
      const auto maker = makers.find(unvisited.back());
      unvisited.pop_back();
      if (maker != makers.end()) enter(maker->second);
    }
  }
  if (std::ranges::is_sorted(order)) return;
  std::vector<Node> sorted;
  sorted.reserve(nodes.size());
  for (const size_t i : order) sorted.push_back(std::move(nodes[i]));
  nodes = std::move(sorted);
}

}  // namespace fenc
