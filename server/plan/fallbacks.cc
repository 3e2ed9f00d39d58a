// A plan for the GPU never runs a node on the CPU without saying so.

#include <set>

#include "kernels/core/status_macros.h"
#include "server/graph/quote.h"
#include "server/plan/passes.h"

namespace fenc {

absl::Status ReportFallbacks(ParsedGraph& parsed, bool strict) {
  Plan& plan = parsed.plan;
  std::set<std::string> on_host;
  for (const PlanNode& node : plan.nodes) {
    if (node.device != Device::kCpu || !plan.IsStep(node)) continue;
    on_host.insert(node.names.begin(), node.names.end());
  }
  for (Fallback& node : parsed.nodes) {
    if (!on_host.contains(node.name)) continue;
    if (node.reason.empty())
      node.reason = "it feeds, or is fused with, a node that has no GPU kernel";
    const std::string text =
        absl::StrCat("node ", Quote(node.name), " (", node.op_type, ", domain ", Quote(node.domain),
                     ", opset ", node.opset, ") runs on the CPU: ", node.reason);
    if (strict) return absl::FailedPreconditionError(text + "; --strict-placement forbids that");
    plan.warnings.push_back(text);
    plan.fallbacks.push_back(std::move(node));
  }
  return absl::OkStatus();
}

}  // namespace fenc
