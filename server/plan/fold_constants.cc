#include <algorithm>

#include "kernels/core/status_macros.h"
#include "kernels/cpu/kernels.h"
#include "server/plan/passes.h"

namespace fenc {
namespace {

// A small model must not make the server compute a huge constant.
constexpr int64_t kMostFoldedBytes = 1 << 20;

bool CanFold(const Plan& plan, const PlanNode& node) {
  const auto is_constant = [&](ValueId id) { return plan.values[id].constant.has_value(); };
  const auto is_small = [&](ValueId id) {
    return ByteSize(plan.values[id].type).value_or(INT64_MAX) <= kMostFoldedBytes;
  };
  // Tables have no index yet.
  return node.tables.empty() && std::ranges::all_of(node.inputs, is_constant) &&
         std::ranges::all_of(node.outputs, is_small);
}

absl::Status Fold(Plan& plan, const PlanNode& node) {
  const Types input_types = plan.TypesOf(node.inputs);
  const Types output_types = plan.TypesOf(node.outputs);
  if (node.operation->IsView(input_types)) {
    plan.values[node.outputs[0]].constant = plan.values[node.inputs[0]].constant;
    return absl::OkStatus();
  }
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  inputs.reserve(node.inputs.size());
  for (const ValueId id : node.inputs) inputs.push_back(plan.values[id].constant->data());
  for (const ValueId id : node.outputs) {
    Value& value = plan.values[id];
    FENC_ASSIGN_OR_RETURN(value.constant, HostBuffer::Allocate(*ByteSize(value.type)));
    outputs.push_back(value.constant->data());
  }
  if (Product(output_types[0].shape) > 0) {
    cpu::Run(node.operation->Lower(input_types, output_types), {inputs, outputs});
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status FoldConstants(Plan& plan) {
  for (PlanNode& node : std::exchange(plan.nodes, {})) {
    if (CanFold(plan, node)) {
      FENC_RETURN_IF_ERROR(Fold(plan, node));
    } else {
      plan.nodes.push_back(std::move(node));
    }
  }
  return absl::OkStatus();
}

}  // namespace fenc
