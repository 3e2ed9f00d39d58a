// No node goes to ONNX Runtime, or from a plan for the GPU to the CPU, without a word.

#include <algorithm>
#include <set>

#include <absl/strings/str_join.h>

#include "base/quote.h"
#include "base/status.h"
#include "engine/plan/image_map.h"
#include "engine/plan/passes.h"

namespace fenc {
namespace {

std::string NameNode(const Fallback& node) {
  return absl::StrCat("node ", Quote(node.name), " (", node.op_type, ", domain ",
                      Quote(node.domain), ", opset ", node.opset, ")");
}

// A forest may be hundreds of nodes, so there is one line for each operator that fenc lacks, and
// one for all the nodes that only follow from those.
std::vector<std::string> DescribeDelegated(std::span<Fallback> nodes) {
  std::vector<std::string> lines;
  std::set<std::string> lacking;
  std::set<std::string> following;
  for (Fallback& node : nodes) {
    if (!node.is_delegated) continue;
    if (node.reason.empty()) {
      following.insert(Printable(node.op_type));
      node.reason = "it follows a node that ONNX Runtime runs";
    } else if (lacking.insert(node.op_type).second) {
      lines.push_back(absl::StrCat(NameNode(node), " runs in ONNX Runtime: ", node.reason));
    }
  }
  if (!following.empty()) {
    lines.push_back("ONNX Runtime also runs the nodes that follow, by its own rules: " +
                    absl::StrJoin(following, ", "));
  }
  return lines;
}

}  // namespace

absl::Status ReportFallbacks(ParsedGraph& parsed, Device target, std::string_view strict_option) {
  Plan& plan = parsed.plan;
  std::set<std::string> on_host;
  for (const PlanNode& node : plan.nodes) {
    if (node.device != Device::kCpu ||
        (target == Device::kCpu && !node.operation->traits().routine) || !plan.IsStep(node))
      continue;
    const ImageMap* map = node.operation->traits().image_map;
    if (map != nullptr && map->is_from_sizes()) continue;
    on_host.insert(node.names.begin(), node.names.end());
  }
  for (Fallback& node : parsed.nodes) {
    if (on_host.contains(node.name) && (node.is_delegated || target != Device::kCpu))
      plan.fallbacks.push_back(std::move(node));
  }
  std::vector<std::string> causes = DescribeDelegated(plan.fallbacks);
  std::vector<std::string> consequences;
  for (Fallback& node : plan.fallbacks) {
    if (node.is_delegated) continue;
    std::vector<std::string>& list = node.reason.empty() ? consequences : causes;
    if (node.reason.empty())
      node.reason = "it feeds, follows or is fused with a node that has no GPU kernel";
    list.push_back(absl::StrCat(NameNode(node), " runs on the CPU: ", node.reason));
  }
  causes.insert(causes.end(), consequences.begin(), consequences.end());
  if (!strict_option.empty() && !causes.empty()) {
    constexpr size_t kMaxNamed = 10;
    const size_t count = plan.fallbacks.size();
    causes.resize(std::min(causes.size(), kMaxNamed));
    return absl::FailedPreconditionError(
        absl::StrCat(strict_option, " refuses it, for ", count,
                     count == 1 ? " node: " : " nodes: ", absl::StrJoin(causes, "; ")));
  }
  plan.warnings.insert(plan.warnings.end(), causes.begin(), causes.end());
  return absl::OkStatus();
}

}  // namespace fenc
