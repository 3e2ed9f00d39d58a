// A plan for the GPU never runs a node on the CPU without saying so.

#include <algorithm>
#include <set>

#include <absl/strings/str_join.h>

#include "base/quote.h"
#include "base/status.h"
#include "engine/plan/image_map.h"
#include "engine/plan/passes.h"

namespace fenc {

absl::Status ReportFallbacks(ParsedGraph& parsed, std::string_view strict_option) {
  Plan& plan = parsed.plan;
  std::set<std::string> on_host;
  for (const PlanNode& node : plan.nodes) {
    if (node.device != Device::kCpu || !plan.IsStep(node)) continue;
    const ImageMap* map = node.operation->traits().image_map;
    if (map != nullptr && map->is_from_sizes()) continue;
    on_host.insert(node.names.begin(), node.names.end());
  }
  std::vector<std::string> causes;
  std::vector<std::string> consequences;
  for (Fallback& node : parsed.nodes) {
    if (!on_host.contains(node.name)) continue;
    std::vector<std::string>& list = node.reason.empty() ? consequences : causes;
    if (node.reason.empty())
      node.reason = "it feeds, or is fused with, a node that has no GPU kernel";
    list.push_back(absl::StrCat("node ", Quote(node.name), " (", node.op_type, ", domain ",
                                Quote(node.domain), ", opset ", node.opset,
                                ") runs on the CPU: ", node.reason));
    plan.fallbacks.push_back(std::move(node));
  }
  causes.insert(causes.end(), consequences.begin(), consequences.end());
  if (!strict_option.empty() && !causes.empty()) {
    constexpr size_t kMaxNamed = 10;
    const size_t count = causes.size();
    causes.resize(std::min(count, kMaxNamed));
    return absl::FailedPreconditionError(
        absl::StrCat(strict_option, " refuses it, for ", count,
                     count == 1 ? " node: " : " nodes: ", absl::StrJoin(causes, "; ")));
  }
  plan.warnings.insert(plan.warnings.end(), causes.begin(), causes.end());
  return absl::OkStatus();
}

}  // namespace fenc
