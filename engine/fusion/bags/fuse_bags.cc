// Makes one BagStep of a lookup, the Gather of its vectors and their pooling, or of any two of
// those that follow each other. Neither the positions nor the vectors are then written to memory.

#include <algorithm>
#include <utility>

#include "engine/ops/lists.h"
#include "engine/ops/primitives.h"
#include "engine/plan/passes.h"

namespace fenc {
namespace {

bool GathersVectors(const Plan& plan, const PlanNode& node) {
  if (!node.operation->traits().gathers_on_first_axis) return false;
  const Value& data = plan.values[node.inputs[0]];
  return data.constant && Bag::CanPick(data.type);
}

// `reader` takes over from the node that makes its items.
void Absorb(PlanNode& maker, OperationPtr fused, PlanNode& reader) {
  PlanNode joined;
  joined.TakeNamesOf({{&maker, &reader}});
  reader.names = std::move(joined.names);
  reader.operation = std::move(fused);
  reader.inputs[Bag::kItems] = maker.inputs[0];
  reader.tables = std::move(maker.tables);
  maker.operation = nullptr;
}

}  // namespace

void FuseBags(Plan& plan) {
  std::vector<int> readers(plan.values.size());
  for (const Port& output : plan.outputs) ++readers[output.value];
  for (const PlanNode& node : plan.nodes) {
    for (const ValueId id : node.inputs) {
      if (id != kNoValue) ++readers[id];
    }
  }
  std::vector<PlanNode*> makers(plan.values.size());
  for (PlanNode& node : plan.nodes) {
    if (node.runs_at_binding) continue;
    makers[node.outputs[0]] = &node;
    if (GathersVectors(plan, node)) {
      node.operation = std::make_shared<Bag>(Bag::Pooling::kNone, Lists{}, /*may_fail=*/true);
      node.inputs = {node.inputs[1], kNoValue, kNoValue, node.inputs[0], kNoValue};
    }
    const Bag* bag = node.operation->traits().bag;
    if (bag == nullptr || readers[node.inputs[Bag::kItems]] > 1) continue;
    PlanNode* maker = makers[node.inputs[Bag::kItems]];
    if (maker == nullptr) continue;
    const Traits before = maker->operation->traits();
    if (!bag->pools() && before.lookup != nullptr) {
      Absorb(*maker, bag->After(before.lookup->step()), node);
    } else if (bag->pools() && before.bag != nullptr && !before.bag->pools() &&
               !plan.values[maker->inputs[Bag::kItems]].type.shape.empty()) {
      for (const int operand : {Bag::kVectors, Bag::kUnknown})
        node.inputs[operand] = maker->inputs[operand];
      Absorb(*maker, bag->After(*before.bag), node);
    }
  }
  std::erase_if(plan.nodes, [](const PlanNode& node) { return node.operation == nullptr; });
}

}  // namespace fenc
