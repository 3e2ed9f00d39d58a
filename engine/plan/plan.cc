#include "engine/plan/plan.h"

#include <algorithm>
#include <set>
#include <string_view>

#include <absl/strings/str_cat.h>

#include "base/quote.h"
#include "engine/ops/lists.h"
#include "engine/ops/routine.h"
#include "engine/plan/image_map.h"

namespace fenc {
namespace {

// A plan itself, with its first binding, its description and its metrics, as measured on graphs of
// thousands of nodes. It is counted in whole MiB, and so not at all for the usual model.
int64_t OverheadOf(const Plan& plan) {
  constexpr int64_t kKiB = 1 << 10;
  const int64_t kib = 3 * std::ssize(plan.nodes) + 4 * std::ssize(plan.tables) +
                      std::ssize(plan.inputs) + std::ssize(plan.outputs);
  return kib / kKiB * kKiB * kKiB;
}

}  // namespace

void PlanNode::TakeNamesOf(std::span<const PlanNode* const> nodes) {
  std::set<std::string_view> seen;
  for (const PlanNode* node : nodes) {
    for (const std::string& name : node->names) {
      if (seen.insert(name).second) names.push_back(name);
    }
  }
}

bool TakesOffsets(const PlanNode& node) {
  return node.operation->traits().list != nullptr &&
         node.inputs[ListOperation::kOffsets] != kNoValue;
}

ValueId Plan::AddValue(TensorType type) {
  values.push_back({std::move(type)});
  return static_cast<ValueId>(values.size() - 1);
}

ValueId Plan::AddConstant(const Literal& tensor) {
  if (tensor.type.dtype == DataType::kBytes) {
    texts.push_back(tensor.data);
    text_bytes += BytesOfTexts(tensor.values<Text>());
  }
  const ValueId id = AddValue(tensor.type);
  values[id].constant = tensor.data;
  return id;
}

Operand Plan::OperandOf(ValueId id) const {
  return id == kNoValue
             ? Operand{{}, false}
             : Operand{values[id].type, true, values[id].constant, values[id].partial_data};
}

Operands Plan::OperandsOf(const Values& ids) const {
  Operands operands;
  operands.reserve(ids.size());
  for (const ValueId id : ids) operands.push_back(OperandOf(id));
  return operands;
}

bool Plan::IsStep(const PlanNode& node) const {
  return !node.runs_at_binding && !node.only_infers &&
         !node.operation->IsView(OperandsOf(node.inputs));
}

Link Plan::LinkOf(const PlanNode& node) const {
  const auto is_beyond_chains = [&](ValueId id) {
    return id != kNoValue &&
           (values[id].type.any_rank || values[id].type.dtype == DataType::kBytes);
  };
  if (std::ranges::any_of(node.inputs, is_beyond_chains) || is_beyond_chains(node.outputs[0]))
    return {};
  return fenc::LinkOf(*node.operation, OperandsOf(node.inputs));
}

bool Plan::Uses(Device device) const {
  return std::ranges::count(nodes, device, &PlanNode::device) > 0 ||
         std::ranges::count(tables, device, &PlanTable::device) > 0;
}

PerDevice<int64_t> MemoryOf(const Plan& plan) {
  PerDevice<int64_t> bytes{.cpu = plan.text_bytes + OverheadOf(plan)};
  for (const Device device : kDevices) bytes[device] += plan.bytes_for_overrides[device];
  for (const PlanNode& node : plan.nodes) {
    if (const Routine* routine = node.operation->traits().routine)
      bytes.cpu += routine->held_bytes();
  }
  for (const PlanTable& table : plan.tables) {
    bytes[table.device] += table.bytes;
    bytes.cpu += table.host_copy_bytes;
  }
  for (const Value& value : plan.values) {
    if (!value.constant) continue;
    bytes.cpu += value.constant->size();
    if (value.read_on_gpu) bytes.cuda += value.constant->size();
  }
  for (const int map : plan.image_maps) {
    const PerDevice<int64_t> body = MemoryOf(plan.nodes[map].operation->traits().image_map->body());
    for (const Device device : kDevices) bytes[device] += body[device];
  }
  return bytes;
}

std::string NameFile(const Plan& plan, const PlanNode& node, int64_t position) {
  const Port& input = *std::ranges::find(plan.inputs, node.inputs[0], &Port::value);
  return absl::StrCat("input ", Quote(input.name), ": ",
                      node.operation->traits().image_map->NameFile(position));
}

std::string Label(const PlanNode& node) {
  if (node.info == nullptr || node.names.size() > 1)
    return absl::StrCat("nodes ", QuoteList(node.names));
  return absl::StrCat("node ", QuoteList(node.names), " (", node.info->op_type, ")");
}

}  // namespace fenc
