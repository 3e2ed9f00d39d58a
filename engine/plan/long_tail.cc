#include "engine/plan/long_tail.h"

#include <algorithm>

#include <absl/strings/str_join.h>

#include "base/status.h"
#include "engine/graph/choose_outputs.h"
#include "engine/graph/sort_nodes.h"

namespace fenc {

bool LongTail::Feeds(const Node& node) const {
  return !values_.empty() &&
         std::ranges::any_of(ValuesReadBy(node), [&](const auto& name) { return Makes(name); });
}

void LongTail::Add(Node node, const absl::Status& why) {
  constexpr size_t kMaxNamed = 50;
  if (!why.ok() && refusals_.size() < kMaxNamed &&
      refused_.emplace(node.domain, node.op_type).second) {
    refusals_.emplace_back(why.message());
    has_estimator_ |= IsEstimator(node);
  }
  values_.insert(node.outputs.begin(), node.outputs.end());
  nodes_.push_back(std::move(node));
}

Graph LongTail::PartFor(const std::vector<GraphOutput>& outputs) const {
  Graph part{.nodes = nodes_};
  std::set<std::string> listed;
  for (const GraphOutput& output : outputs) {
    if (Makes(output.name) && listed.insert(output.name).second)
      part.outputs.push_back({output.name});
  }
  DropUnneeded(part);
  return part;
}

absl::Status LongTail::Refusal(const absl::Status& of_onnx_runtime) const {
  std::vector<std::string> parts = refusals_;
  if (!of_onnx_runtime.ok())
    parts.push_back(absl::StrCat("ONNX Runtime cannot take over: ", of_onnx_runtime.message()));
  if (has_estimator_)
    parts.push_back(absl::StrCat("to serve its features, set outputs to ", kBeforeEstimator));
  return Unsupported(absl::StrJoin(parts, "; "));
}

}  // namespace fenc
