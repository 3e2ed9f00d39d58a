#include "server/plan/planner.h"

#include "kernels/core/status_macros.h"
#include "server/plan/passes.h"

namespace fenc {

absl::StatusOr<PlannedModel> MakePlan(Graph graph, const PlanOptions& options) {
  FENC_ASSIGN_OR_RETURN(ParsedGraph parsed, ParseGraph(std::move(graph), options.tables));
  Plan& plan = parsed.plan;
  FENC_RETURN_IF_ERROR(FoldConstants(plan));
  FENC_RETURN_IF_ERROR(UseChannelsLast(plan));
  Prune(parsed);
  Place(plan, options.device);

  std::vector<Index> indexes;
  for (size_t i = 0; i < plan.tables.size(); ++i) {
    PlanTable& facts = plan.tables[i];
    const IndexKind usual = facts.device == Device::kCuda ? IndexKind::kSorted : IndexKind::kHash;
    const Table table = std::move(parsed.tables[i]);  // Freed before the next index is built.
    FENC_ASSIGN_OR_RETURN(Index index, BuildIndex(table, options.index.value_or(usual)));
    facts.index = index.view.kind;
    facts.bytes = index.bytes();
    indexes.push_back(std::move(index));
  }
  return PlannedModel{std::move(plan), std::move(indexes)};
}

}  // namespace fenc
