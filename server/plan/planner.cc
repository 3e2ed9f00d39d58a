#include "server/plan/planner.h"

#include <map>

#include "kernels/core/status_macros.h"
#include "server/plan/passes.h"

namespace fenc {

absl::StatusOr<PlannedModel> MakePlan(Graph graph, const PlanOptions& options) {
  FENC_ASSIGN_OR_RETURN(ParsedGraph parsed, ParseGraph(std::move(graph), options.tables));
  Plan& plan = parsed.plan;

  FENC_RETURN_IF_ERROR(UseChannelsLast(plan));
  Prune(parsed);
  FENC_RETURN_IF_ERROR(MarkParameters(plan));
  if (options.fuse) {
    FuseImages(plan);
    FuseColumns(plan);
  }
  Place(plan, options.device);
  if (options.device == Device::kCuda)
    FENC_RETURN_IF_ERROR(ReportFallbacks(parsed, options.strict_placement));
  for (PlanNode& node : plan.nodes) {
    if (node.device != Device::kCuda || options.has_cudnn == nullptr) continue;
    OperationPtr faster = node.operation->ThroughCudnn(plan.OperandsOf(node.inputs));
    if (faster != nullptr && options.has_cudnn()) node.operation = std::move(faster);
  }

  // Equal tables share their entries, and so share an index on each device.
  std::map<std::pair<const void*, Device>, size_t> first_users;
  std::vector<size_t> owners;
  owners.reserve(plan.tables.size());
  for (size_t i = 0; i < plan.tables.size(); ++i) {
    owners.push_back(
        first_users.try_emplace({parsed.tables[i].entries.data(), plan.tables[i].device}, i)
            .first->second);
  }
  std::vector<Index> indexes(plan.tables.size());
  for (size_t i = 0; i < plan.tables.size(); ++i) {
    PlanTable& facts = plan.tables[i];
    const IndexKind usual = facts.device == Device::kCuda ? IndexKind::kSorted : IndexKind::kHash;
    const Table table = std::move(parsed.tables[i]);  // Freed before the next index is built.
    FENC_ASSIGN_OR_RETURN(indexes[i], owners[i] == i
                                          ? BuildIndex(table, options.index.value_or(usual))
                                          : indexes[owners[i]]);
    facts.index = indexes[i].view.kind;
    facts.bytes = owners[i] == i ? indexes[i].bytes() : 0;
  }
  return PlannedModel{std::move(plan), std::move(indexes)};
}

}  // namespace fenc
