// Finds the inputs that are lists' offsets, and the inputs and outputs that have a place for each
// of their items. Frames and merging need to know, as neither kind has the request's rows.

#include <algorithm>
#include <ranges>

#include "engine/ops/lists.h"
#include "engine/plan/passes.h"

namespace fenc {
namespace {

// What a value has the items of: the position of an input of offsets, or one of these.
constexpr int kNothing = -1;
constexpr int kSeveral = -2;

void Include(int& lists, int other) {
  if (other != kNothing) lists = lists == kNothing || lists == other ? other : kSeveral;
}

// Calls visit(id) with each of a node's operands whose elements reach its outputs.
template <typename Visit>
void ForEachSource(const Plan& plan, const PlanNode& node, Visit visit) {
  const Traits traits = node.operation->traits();
  for (size_t i = 0; i < node.inputs.size() && traits.shape_reader == nullptr; ++i) {
    const ValueId id = node.inputs[i];
    const bool is_offsets = traits.list != nullptr && i == ListOperation::kOffsets;
    if (id != kNoValue && !plan.values[id].constant && !node.operation->IsParameter(i) &&
        !is_offsets)
      visit(id);
  }
}

}  // namespace

void FindLists(Plan& plan) {
  if (std::ranges::none_of(plan.nodes, TakesOffsets)) return;
  std::vector<int> positions(plan.values.size(), kSeveral);
  for (int i = 0; i < std::ssize(plan.inputs); ++i) positions[plan.inputs[i].value] = i;

  std::vector<int> read_as(plan.values.size(), kNothing);
  for (const PlanNode& node : std::views::reverse(plan.nodes)) {
    int lists = kNothing;
    for (const ValueId id : node.outputs) Include(lists, read_as[id]);
    if (TakesOffsets(node)) lists = positions[node.inputs[ListOperation::kOffsets]];
    if (TakesOffsets(node) && lists >= 0)
      plan.inputs[lists].hints.has_last_offset = node.operation->traits().list->has_last_offset();
    ForEachSource(plan, node, [&](ValueId id) { Include(read_as[id], lists); });
  }

  std::vector<int> made_of(plan.values.size(), kNothing);
  for (const Port& input : plan.inputs) made_of[input.value] = read_as[input.value];
  for (const PlanNode& node : plan.nodes) {
    if (TakesOffsets(node) && !node.operation->traits().list->gives_items()) continue;
    ForEachSource(plan, node, [&](ValueId source) {
      for (const ValueId id : node.outputs) Include(made_of[id], made_of[source]);
    });
  }
  for (std::vector<Port>* ports : {&plan.inputs, &plan.outputs}) {
    for (Port& port : *ports) {
      if (made_of[port.value] >= 0) port.hints.offsets = made_of[port.value];
    }
  }
}

}  // namespace fenc
