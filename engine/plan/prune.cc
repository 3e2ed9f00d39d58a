#include <algorithm>
#include <ranges>
#include <utility>

#include "engine/plan/passes.h"

namespace fenc {

void Prune(ParsedGraph& parsed) {
  Plan& plan = parsed.plan;
  std::vector<bool> needed(plan.values.size());
  for (const Port& output : plan.outputs) needed[output.value] = true;
  std::vector<PlanNode> nodes = std::exchange(plan.nodes, {});
  for (PlanNode& node : std::views::reverse(nodes)) {
    if (std::ranges::none_of(node.outputs, [&](ValueId id) { return needed[id]; })) continue;
    for (const ValueId id : node.inputs) {
      if (id != kNoValue) needed[id] = true;
    }
    plan.nodes.push_back(std::move(node));
  }
  std::ranges::reverse(plan.nodes);

  for (size_t id = 0; id < needed.size(); ++id) {
    if (!needed[id]) plan.values[id].constant.reset();
  }

  std::vector<PlanTable> facts = std::exchange(plan.tables, {});
  std::vector<Table> tables = std::exchange(parsed.tables, {});
  for (PlanNode& node : plan.nodes) {
    for (int& table : node.tables) {
      plan.tables.push_back(std::move(facts[table]));
      parsed.tables.push_back(std::move(tables[table]));
      table = static_cast<int>(plan.tables.size() - 1);
    }
  }
}

}  // namespace fenc
