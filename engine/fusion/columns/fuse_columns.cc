// Column fusion: for each row-wise tensor that must exist in memory, replaces the nodes that
// compute it with one ColumnsStep.

#include <algorithm>
#include <ranges>
#include <set>

#include "base/status.h"
#include "engine/fusion/columns/column_compiler.h"
#include "engine/ops/primitives.h"
#include "engine/plan/passes.h"

namespace fenc {
namespace {

// The GPU counts unknown keys in shared memory, with a word for each table.
constexpr size_t kMaxTables = 2000;

// Outputs that share a long chain each walk and compile all of it, which would be quadratic. So
// fusion stops once it has visited this many nodes and formulas: a base, and more for each that the
// plan has. An exporter's model visits each two or three times.
constexpr int64_t kMinVisits = 100'000;
constexpr int64_t kVisitsEach = 8;

class Columns final : public Operation {
 public:
  Columns(TensorType output, const ColumnsStep& step) : output_(std::move(output)), step_(step) {}

  Traits traits() const override { return {.kind = "columns"}; }

  absl::StatusOr<Types> Infer(const Operands& inputs) const override {
    const Operand& first = inputs[ColumnsStep::kFirstTensor];
    for (const Operand& input : std::span(inputs).subspan(ColumnsStep::kFirstTensor)) {
      if (input.shape[0] != first.shape[0]) {
        return Invalid(ToString(input), " cannot be joined to ", ToString(first),
                       ", as their numbers of rows differ");
      }
    }
    Types outputs = {output_};
    outputs[0].shape[0] = first.shape[0];
    return outputs;
  }

  Lowering Lower(const Operands& /*inputs*/, const Types& outputs) const override {
    ColumnsStep step = step_;
    step.rows = outputs[0].shape[0];
    return {{step}};
  }

 private:
  TensorType output_;
  ColumnsStep step_;
};

template <typename T>
ValueId AddBytes(Plan& plan, std::vector<T> elements) {
  const HostBuffer bytes = HostBuffer::Of(std::move(elements));
  return plan.AddConstant({{DataType::kUint8, {bytes.size()}}, bytes});
}

// Numbers the loads by their place in `tensors`, and tells the node what the programs use.
void LinkPrograms(ColumnPrograms& programs, const Values& tensors, PlanNode& node) {
  const auto renumber = [&](int32_t& value) {
    value = static_cast<int32_t>(std::ranges::lower_bound(tensors, value) - tensors.begin());
  };
  for (PlainColumn& plain : programs.plain) {
    node.uses_strings |=
        plain.input_type == DataType::kBytes || plain.value_type == DataType::kBytes;
    if (plain.table != PlainColumn::kNoTable) node.tables.push_back(plain.table);
    renumber(plain.input);
  }
  for (ColumnInstruction& instruction : programs.instructions) {
    node.uses_strings |= instruction.function.operand == DataType::kBytes ||
                         instruction.function.result == DataType::kBytes;
    if (instruction.kind == ColumnInstruction::Kind::kLookUp)
      node.tables.push_back(instruction.which);
    if (instruction.kind == ColumnInstruction::Kind::kLoad) renumber(instruction.which);
  }
}

class Fuser {
 public:
  explicit Fuser(Plan& plan) : plan_(plan), trace_(plan), makers_(plan.values.size(), -1) {
    for (int i = 0; i < std::ssize(plan.nodes); ++i) makers_[plan.nodes[i].outputs[0]] = i;
    visits_left_ =
        kMinVisits + kVisitsEach * (std::ssize(plan.values) + std::ssize(trace_.formulas()));
  }

  void Run() {
    std::vector<bool> needed(plan_.values.size());
    for (const Port& output : plan_.outputs) needed[output.value] = true;
    std::vector<PlanNode> nodes;
    for (const PlanNode& node : std::views::reverse(plan_.nodes)) {
      if (std::ranges::none_of(node.outputs, [&](ValueId id) { return needed[id]; })) continue;
      nodes.push_back(Fuse(node).value_or(node));
      needed.resize(plan_.values.size());
      for (const ValueId id : nodes.back().inputs) {
        if (id != kNoValue) needed[id] = true;
      }
    }
    plan_.nodes.assign(nodes.rbegin(), nodes.rend());
  }

 private:
  // The traced nodes that a value is computed from, and the tensors that they load.
  struct Subgraph {
    std::set<int> nodes;
    std::set<ValueId> tensors;
  };

  Subgraph ConeOf(ValueId value) {
    Subgraph subgraph;
    for (Values pending = {value}; !pending.empty();) {
      const int maker = makers_[pending.back()];
      pending.pop_back();
      if (!subgraph.nodes.insert(maker).second) continue;
      visits_left_ -= std::ssize(plan_.nodes[maker].inputs);
      for (const ValueId id : plan_.nodes[maker].inputs) {
        if (id == kNoValue || plan_.values[id].constant) continue;
        if (trace_.IsLoaded(id)) {
          subgraph.tensors.insert(id);
        } else {
          pending.push_back(id);
        }
      }
    }
    return subgraph;
  }

  // A column that no output needs is not computed, but its unknown key must still fail a request.
  bool SkipsAStrictLookup(const Subgraph& subgraph, std::vector<int> tables) const {
    std::ranges::sort(tables);
    return std::ranges::any_of(subgraph.nodes, [&](int i) {
      const PlanNode& node = plan_.nodes[i];
      const auto* lookup = node.operation->traits().lookup;
      return lookup != nullptr && lookup->step().unknown_fails &&
             std::ssize(std::ranges::equal_range(tables, node.tables[0])) <
                 std::ssize(*trace_.ColumnsOf(node.outputs[0]));
    });
  }

  std::optional<PlanNode> Fuse(const PlanNode& last) {
    const ValueId output = last.outputs[0];
    const std::vector<int>* columns = trace_.ColumnsOf(output);
    if (columns == nullptr || visits_left_ < 0) return std::nullopt;
    const Subgraph subgraph = ConeOf(output);
    PlanNode fused{.outputs = {output}};
    std::vector<const PlanNode*> members;
    int steps = 0;
    for (const int i : subgraph.nodes) {
      const PlanNode& node = plan_.nodes[i];
      steps += node.operation->IsView(plan_.OperandsOf(node.inputs)) ? 0 : 1;
      members.push_back(&node);
    }
    // One step alone has a kernel that suits it better.
    if (steps < 2 || subgraph.tensors.size() > kMaxColumnInputs) return std::nullopt;
    std::optional<ColumnPrograms> programs =
        CompileColumns(trace_.formulas(), *columns, visits_left_);
    if (!programs) return std::nullopt;

    const Values tensors(subgraph.tensors.begin(), subgraph.tensors.end());
    LinkPrograms(*programs, tensors, fused);
    if (SkipsAStrictLookup(subgraph, fused.tables)) return std::nullopt;
    const TensorType type = plan_.values[output].type;
    const ColumnsStep step{.plain_columns = static_cast<int32_t>(programs->plain.size()),
                           .instructions = programs->starts.back(),
                           .programs = static_cast<int32_t>(programs->starts.size() - 1),
                           .width = static_cast<int32_t>(columns->size()),
                           .type = type.dtype};
    fused.TakeNamesOf(members);
    fused.operation = std::make_shared<Columns>(type, step);
    fused.inputs = {AddBytes(plan_, std::move(programs->plain)),
                    AddBytes(plan_, std::move(programs->instructions)),
                    AddBytes(plan_, std::move(programs->starts))};
    fused.inputs.insert(fused.inputs.end(), tensors.begin(), tensors.end());
    return fused;
  }

  Plan& plan_;
  const ColumnTrace trace_;
  std::vector<int> makers_;  // For each value, the index of the node that makes it.
  int64_t visits_left_ = 0;
};

}  // namespace

void FuseColumns(Plan& plan) {
  if (plan.tables.size() <= kMaxTables) Fuser(plan).Run();
}

}  // namespace fenc
