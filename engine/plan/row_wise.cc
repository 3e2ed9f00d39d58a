// Follows a request's rows through the plan, by inferring its shapes for a marked number of them.

#include <algorithm>

#include "engine/plan/evaluate.h"
#include "engine/plan/passes.h"

namespace fenc {
namespace {

// Stands for a free size, as -1 in a list of sizes means something to Reshape.
constexpr int64_t kUnknownSize = INT64_MIN;

class RowTracer {
 public:
  RowTracer(const Plan& plan, int64_t mark)
      : plan_(plan), mark_(mark), from_shapes_(plan.values.size()) {
    for (ValueId id = 0; id < std::ssize(plan.values); ++id) values_.push_back(plan.OperandOf(id));
  }

  bool Run() {
    for (const Port& port : plan_.inputs) {
      Operand& input = values_[port.value];
      if (input.shape.empty() || input.shape[0] != kFreeDim) return false;
      if (plan_.values[port.value].is_parameter) return false;
      input.shape[0] = mark_;
      input.has_rows = true;
    }
    const auto has_rows = [&](const Port& port) { return values_[port.value].has_rows; };
    return std::ranges::all_of(plan_.nodes, [&](const PlanNode& node) { return Follow(node); }) &&
           std::ranges::all_of(plan_.outputs, has_rows);
  }

 private:
  bool Follow(const PlanNode& node) {
    Operands inputs;
    for (const ValueId id : node.inputs)
      inputs.push_back(id == kNoValue ? plan_.OperandOf(id) : values_[id]);
    if (node.runs_at_binding) {
      if (node.outputs.size() > 1) return false;
      Operand& output = values_[node.outputs[0]];
      if (node.operation->traits().shape_reader != nullptr) {
        if (inputs[0].any_rank) return false;
        std::ranges::replace(inputs[0].shape, kFreeDim, kUnknownSize);
      }
      output.partial_data = EvaluatePartly(*node.operation, inputs, output);
      from_shapes_[node.outputs[0]] = true;
      return true;
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      const ValueId id = node.inputs[i];
      if (id == kNoValue || !from_shapes_[id]) continue;
      if (!SettleSizes(inputs[i]) || (inputs[i].has_rows && !node.operation->IsParameter(i)))
        return false;
    }
    if (std::ranges::none_of(inputs, &Operand::has_rows)) return true;
    if (std::ranges::any_of(inputs, &Operand::any_rank)) return false;
    const absl::StatusOr<Types> types = node.operation->Infer(inputs);
    if (!types.ok() || types->size() != node.outputs.size()) return false;
    for (size_t i = 0; i < types->size(); ++i) {
      Operand& output = values_[node.outputs[i]] = {(*types)[i]};
      output.has_rows = true;
      if (output.shape.empty() || output.shape[0] != mark_) return false;
    }
    return node.operation->KeepsRows(inputs);
  }

  // Sizes that come from shapes must be known, and only the first may be the number of rows.
  bool SettleSizes(Operand& operand) const {
    if (!operand.partial_data) return false;
    operand.data = operand.partial_data;
    const std::vector<int64_t> sizes = operand.Integers();
    operand.has_rows = !sizes.empty() && sizes[0] == mark_;
    return std::ranges::count(sizes, kUnknownSize) == 0 &&
           std::ranges::count(sizes, mark_) == (operand.has_rows ? 1 : 0);
  }

  const Plan& plan_;
  const int64_t mark_;
  std::vector<bool> from_shapes_;
  Operands values_;
};

}  // namespace

// A constant of the model can pass for one mark, but not for both.
bool IsRowWise(const Plan& plan) {
  return RowTracer(plan, 101).Run() && RowTracer(plan, 103).Run();
}

}  // namespace fenc
