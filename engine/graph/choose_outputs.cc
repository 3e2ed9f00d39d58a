#include "engine/graph/choose_outputs.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "base/quote.h"
#include "base/status.h"
#include "engine/graph/sort_nodes.h"

namespace fenc {
namespace {

// skl2onnx names the Cast of each prediction that a Stacking joins, whatever estimator made it.
bool TakesStackedPrediction(const Node& node) {
  return node.op_type == "Cast" && node.outputs.size() == 1 &&
         node.outputs[0].find("_castio") != std::string::npos;
}

bool Predicts(const Node& node) { return IsEstimator(node) || TakesStackedPrediction(node); }

// The last tensor through which all of the request passes on its way to the estimators, and to the
// outputs that they feed. An ensemble may have several, each with its own choice of the features,
// and among them some that fenc does not recognise.
absl::StatusOr<std::string> FindFeatures(const Graph& graph,
                                         const std::vector<GraphOutput>& outputs) {
  std::map<std::string, bool> is_estimated;  // For each value that depends on the request.
  for (const GraphInput& input : graph.inputs) is_estimated[input.name] = false;
  for (const Node& node : graph.nodes) {
    for (const std::string& name : ValuesReadBy(node)) {
      if (!is_estimated.contains(name)) continue;
      for (const std::string& output : node.outputs)
        is_estimated[output] |= is_estimated[name] || Predicts(node);
    }
  }
  auto estimators_left = std::ranges::count_if(graph.nodes, Predicts);
  if (estimators_left == 0) return Invalid("it has no estimator that fenc recognises");
  std::set<std::string> frontier;
  for (const GraphOutput& output : outputs) {
    if (is_estimated.contains(output.name) && is_estimated[output.name])
      frontier.insert(output.name);
  }
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (estimators_left == 0 && frontier.size() == 1 && !is_estimated[*frontier.begin()]) break;
    size_t made = 0;
    for (const std::string& name : node.outputs) made += frontier.erase(name);
    if (made == 0 && !Predicts(node)) continue;
    estimators_left -= Predicts(node) ? 1 : 0;
    for (const std::string& name : ValuesReadBy(node)) {
      if (is_estimated.contains(name)) frontier.insert(name);
    }
  }
  if (frontier.size() != 1) return Invalid("no one tensor has all that its estimators are given");
  const std::string& features = *frontier.begin();
  if (std::ranges::any_of(graph.nodes, [&](const Node& node) {
        return TakesStackedPrediction(node) && node.inputs == std::vector{features};
      }))
    return Invalid("fenc does not recognise the one estimator that it stacks");
  return features;
}

}  // namespace

void DropUnneeded(Graph& graph) {
  std::set<std::string> needed;
  for (const GraphOutput& output : graph.outputs) needed.insert(output.name);
  std::vector<Node> kept;
  for (Node& node : std::views::reverse(graph.nodes)) {
    if (std::ranges::none_of(node.outputs, [&](const auto& name) { return needed.contains(name); }))
      continue;
    for (std::string& name : ValuesReadBy(node)) needed.insert(std::move(name));
    kept.push_back(std::move(node));
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);
}

bool IsEstimator(const Node& node) {
  if (node.domain == "ai.onnx.ml") {
    return node.op_type.ends_with("Classifier") || node.op_type.ends_with("Regressor") ||
           node.op_type == "TreeEnsemble";
  }
  // PCA is a MatMul too, but skl2onnx has these names only for an estimator's weights.
  return node.op_type == "MatMul" && node.inputs.size() == 2 && node.inputs[1].starts_with("coef");
}

absl::Status ChooseOutputs(const std::vector<std::string>& names, Graph& graph) {
  std::set<std::string> taken;
  for (const GraphInput& input : graph.inputs) taken.insert(input.name);
  for (const auto& [name, constant] : graph.constants) taken.insert(name);
  std::vector<std::string> computed;  // The last first, as those are the likeliest to be wanted.
  for (const Node& node : std::views::reverse(graph.nodes)) {
    taken.insert(node.outputs.begin(), node.outputs.end());
    computed.insert(computed.end(), node.outputs.begin(), node.outputs.end());
  }
  const auto refuse = [&](const std::string& name, std::string_view why) {
    return Invalid("outputs has ", Quote(name), ", but ", why,
                   "; name some of its tensors: ", QuoteList(computed));
  };

  const std::vector<GraphOutput> own_outputs = std::exchange(graph.outputs, {});
  graph.self_test.clear();
  for (std::string name : names) {
    if (name == kBeforeEstimator) {
      const absl::StatusOr<std::string> features = FindFeatures(graph, own_outputs);
      if (!features.ok()) return refuse(name, features.status().message());
      name = taken.insert("features").second ? "features" : *features;
      if (name != *features) graph.nodes.push_back(IdentityNode(kBeforeEstimator, *features, name));
    }
    if (!taken.contains(name)) return refuse(name, "the model has no such tensor");
    graph.outputs.push_back({name});
  }
  DropUnneeded(graph);
  return absl::OkStatus();
}

}  // namespace fenc
