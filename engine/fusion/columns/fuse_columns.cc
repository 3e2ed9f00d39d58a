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
  Columns(TensorType output, const ColumnsStep& step, size_t tensors)
      : output_(std::move(output)), step_(step), tensors_(tensors) {}

  Traits traits() const override { return {.kind = "columns", .reads_text_on_gpu = true}; }

  absl::StatusOr<Types> Infer(const Operands& inputs) const override {
    const Operand& first = inputs[ColumnsStep::kFirstTensor];
    for (const Operand& input : std::span(inputs).subspan(ColumnsStep::kFirstTensor, tensors_)) {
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
  size_t tensors_;  // Those that have rows. The constants of text may follow.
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
    if (plain.table != PlainColumn::kNoTable) node.tables.push_back(plain.table);
    renumber(plain.input);
  }
  for (ColumnInstruction& instruction : programs.instructions) {
    const bool looks_up = instruction.kind == ColumnInstruction::Kind::kLookUp;
    if (looks_up) node.tables.push_back(instruction.which);
    // The GPU can choose between strings that it was given, but only by a condition in a register.
    node.makes_strings |=
        instruction.function.result == DataType::kBytes &&
        (looks_up || (instruction.function.op == Op::kWhere && instruction.sources[0] < 0));
    if (instruction.kind == ColumnInstruction::Kind::kLoad) renumber(instruction.which);
  }
}

// Lists the constants of the functions of text, which the GPU reads from the input `input`.
std::vector<Text> ListTextConstants(std::span<ColumnInstruction> instructions, size_t input) {
  std::vector<Text> texts;
  for (ColumnInstruction& instruction : instructions) {
    if (instruction.kind != ColumnInstruction::Kind::kApply ||
        instruction.function.operand != DataType::kBytes)
      continue;
    instruction.which = static_cast<int32_t>(input);
    instruction.column = static_cast<int32_t>(texts.size());
    const int first = instruction.function.op == Op::kWhere ? 1 : 0;
    for (int i = 0; i < 3; ++i) {
      const bool is_text = i >= first && i <= first + 1 && instruction.sources[i] < 0;
      texts.push_back(is_text ? TextOfWord(instruction.constants[i]) : kEmptyText);
    }
  }
  return texts;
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
    const bool reads_text = std::ranges::any_of(subgraph.tensors, [&](ValueId id) {
      return plan_.values[id].type.dtype == DataType::kBytes;
    });
    // One step alone has a kernel that suits it better, unless it compares text.
    const bool compares_text = reads_text && last.operation->traits().pointwise != nullptr;
    if ((steps < 2 && !compares_text) || subgraph.tensors.size() > kMaxColumnInputs)
      return std::nullopt;
    std::optional<ColumnPrograms> programs =
        CompileColumns(trace_.formulas(), *columns, visits_left_);
    if (!programs) return std::nullopt;

    const Values tensors(subgraph.tensors.begin(), subgraph.tensors.end());
    LinkPrograms(*programs, tensors, fused);
    if (SkipsAStrictLookup(subgraph, fused.tables)) return std::nullopt;
    std::vector<Text> constants = ListTextConstants(programs->instructions, tensors.size());
    if (!constants.empty() && tensors.size() == kMaxColumnInputs) return std::nullopt;
    const bool hashes = std::ranges::count(programs->instructions, ColumnInstruction::Kind::kHash,
                                           &ColumnInstruction::kind) > 0;
    const TensorType type = plan_.values[output].type;
    const ColumnsStep step{.plain_columns = static_cast<int32_t>(programs->plain.size()),
                           .instructions = programs->starts.back(),
                           .programs = static_cast<int32_t>(programs->starts.size() - 1),
                           .width = static_cast<int32_t>(columns->size()),
                           .type = type.dtype,
                           .has_text_or_hashes = reads_text || hashes || !constants.empty()};
    fused.TakeNamesOf(members);
    fused.operation = std::make_shared<Columns>(type, step, tensors.size());
    fused.inputs = {AddBytes(plan_, std::move(programs->plain)),
                    AddBytes(plan_, std::move(programs->instructions)),
                    AddBytes(plan_, std::move(programs->starts))};
    fused.inputs.insert(fused.inputs.end(), tensors.begin(), tensors.end());
    if (!constants.empty()) {
      const TensorType list{DataType::kBytes, {std::ssize(constants)}};
      fused.inputs.push_back(plan_.AddConstant({list, HostBuffer::Of(std::move(constants))}));
    }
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
