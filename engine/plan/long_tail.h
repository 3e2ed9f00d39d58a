// The nodes of a model that fenc cannot run, and all that follow from them. ONNX Runtime runs
// them as one operation, after fenc's own.
#pragma once

#include <set>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "engine/graph/graph.h"

namespace fenc {

class LongTail {
 public:
  bool Makes(const std::string& value) const { return values_.contains(value); }
  bool Feeds(const Node& node) const;

  // `why` is fenc's refusal of the node. It is OK for one that only follows from another.
  void Add(Node node, const absl::Status& why);

  // Its nodes that these outputs need, and those of the outputs that it makes. It has no inputs.
  Graph PartFor(const std::vector<GraphOutput>& outputs) const;

  // For when ONNX Runtime fails too: each operator that fenc refused, with its first node.
  absl::Status Refusal(const absl::Status& of_onnx_runtime) const;

 private:
  std::vector<Node> nodes_;
  std::set<std::string> values_;
  std::set<std::pair<std::string, std::string>> refused_;  // Domains and operators.
  std::vector<std::string> refusals_;
  bool has_estimator_ = false;
};

}  // namespace fenc
