// Follows a request's rows through the plan, by inferring its shapes for a marked number of them.
// The items of lists are followed in the same way, with another mark for each input of offsets.

#include <algorithm>
#include <map>
#include <set>

#include "base/quote.h"
#include "engine/ops/lists.h"
#include "engine/plan/evaluate.h"
#include "engine/plan/passes.h"

namespace fenc {
namespace {

class RowTracer {
 public:
  RowTracer(const Plan& plan, int64_t mark)
      : plan_(plan), mark_(mark), origins_(plan.values.size(), Origin::kData) {
    for (ValueId id = 0; id < std::ssize(plan.values); ++id) values_.push_back(plan.OperandOf(id));
  }

  std::optional<std::string> Run() {
    for (const Port& port : plan_.inputs) {
      Operand& input = values_[port.value];
      const std::string name = "input " + Quote(port.name);
      if (port.hints.holds_files && input.dtype != DataType::kBytes) return name + " is one file";
      if (input.shape.empty() || input.shape[0] != kFreeDim)
        return name + " has no free first axis";
      if (plan_.values[port.value].is_parameter) return name + " decides a shape";
      input.shape[0] = MarkOf(port);
      input.has_rows = true;
      marks_.insert(input.shape[0]);
      if (!port.hints.has_last_offset) continue;
      if (port.hints.offsets) return name + " is both offsets and items";
      input.shape[0] += *port.hints.has_last_offset ? 1 : 0;
      input.has_rows = false;
      items_of_offsets_[port.value] = MarkOfItems(static_cast<int>(&port - plan_.inputs.data()));
    }
    for (const PlanNode& node : plan_.nodes) {
      if (!Follow(node)) return Label(node) + " may mix the rows, or depend on their number";
    }
    for (const Port& port : plan_.outputs) {
      if (!values_[port.value].has_rows || values_[port.value].shape[0] != MarkOf(port))
        return "output " + Quote(port.name) + " has no axis of rows";
    }
    return std::nullopt;
  }

 private:
  enum class Origin : uint8_t {
    kData,
    kOtherSizes,  // Arithmetic on sizes in which the rows have no part, such as an image's height.
    kAnySizes,
  };

  int64_t MarkOfItems(int offsets) const { return mark_ * (offsets + 2) + 2; }
  int64_t MarkOf(const Port& port) const {
    return port.hints.offsets ? MarkOfItems(*port.hints.offsets) : mark_;
  }
  int64_t CountMarks(const std::vector<int64_t>& sizes) const {
    return std::ranges::count_if(sizes, [this](int64_t size) { return marks_.contains(size); });
  }

  // What a node's outputs must have along their first axis. Nothing if it mixes rows and items, or
  // reads offsets as anything but the offsets of those very items.
  std::optional<int64_t> MarkAfter(const PlanNode& node, const Operands& inputs) const {
    std::set<int64_t> marks;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const bool is_sizes = inputs[i].present && origins_[node.inputs[i]] != Origin::kData;
      if (inputs[i].has_rows)
        marks.insert(is_sizes ? inputs[i].KnownIntegers()[0] : inputs[i].shape[0]);
    }
    if (marks.size() != 1) return std::nullopt;
    if (!TakesOffsets(node)) return *marks.begin();
    const auto items = items_of_offsets_.find(node.inputs[ListOperation::kOffsets]);
    if (items == items_of_offsets_.end() || !marks.contains(items->second)) return std::nullopt;
    const ListOperation& list = *node.operation->traits().list;
    if (inputs[ListOperation::kOffsets].shape[0] != mark_ + (list.has_last_offset() ? 1 : 0))
      return std::nullopt;
    return list.gives_items() ? items->second : mark_;
  }

  bool Follow(const PlanNode& node) {
    const auto reads_offsets = std::ranges::count_if(
        node.inputs, [this](ValueId id) { return items_of_offsets_.contains(id); });
    if (reads_offsets != (TakesOffsets(node) ? 1 : 0)) return false;
    Operands inputs;
    for (const ValueId id : node.inputs)
      inputs.push_back(id == kNoValue ? plan_.OperandOf(id) : values_[id]);
    if (node.runs_at_binding) return FollowSizes(node, inputs);
    bool loose = false;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const ValueId id = node.inputs[i];
      if (id == kNoValue || origins_[id] == Origin::kData) continue;
      const bool is_parameter = node.operation->IsParameter(i);
      if (!SettleSizes(inputs[i], origins_[id]) || (inputs[i].has_rows && !is_parameter))
        return false;
      loose |= is_parameter && !inputs[i].data;
    }
    if (std::ranges::none_of(inputs, &Operand::has_rows)) return reads_offsets == 0;
    if (std::ranges::any_of(inputs, &Operand::any_rank)) return false;
    const std::optional<int64_t> mark = MarkAfter(node, inputs);
    if (!mark) return false;
    const Operation& operation = *node.operation;
    const absl::StatusOr<Types> types =
        loose ? operation.InferLoosely(inputs) : operation.Infer(inputs);
    if (!types.ok() || types->size() != node.outputs.size()) return false;
    for (size_t i = 0; i < types->size(); ++i) {
      Operand& output = values_[node.outputs[i]] = {(*types)[i]};
      output.has_rows = true;
      if (output.shape.empty() || (!loose && output.shape[0] != *mark)) return false;
      output.shape[0] = *mark;
    }
    return loose ? operation.KeepsRowsLoosely(inputs) : operation.KeepsRows(inputs);
  }

  bool FollowSizes(const PlanNode& node, Operands& inputs) {
    if (node.outputs.size() > 1 || TakesOffsets(node)) return false;
    Operand& output = values_[node.outputs[0]];
    if (node.operation->traits().shape_reader != nullptr) {
      if (inputs[0].any_rank) return false;
      std::ranges::replace(inputs[0].shape, kFreeDim, kUnknownSize);
    }
    output.partial_data = EvaluatePartly(*node.operation, inputs, output);
    const auto is_free_of_rows = [&](ValueId id) {
      return id == kNoValue || values_[id].data || origins_[id] == Origin::kOtherSizes;
    };
    const bool free_of_rows = output.partial_data
                                  ? CountMarks(output.KnownIntegers()) == 0
                                  : std::ranges::all_of(node.inputs, is_free_of_rows);
    origins_[node.outputs[0]] = free_of_rows ? Origin::kOtherSizes : Origin::kAnySizes;
    // So that a list that it is joined into still shows where its rows are.
    const int64_t size = output.any_rank ? kFreeDim : FreeProduct(output.shape);
    if (free_of_rows && !output.partial_data && output.dtype == DataType::kInt64 && size >= 0 &&
        size <= kMaxTensorRank)
      output.partial_data = Literal::List(std::vector(size, kUnknownSize)).data;
    return true;
  }

  // Of sizes that come from shapes, only the first may be the number of rows, and no other may
  // depend on it. The operand gets its data if all of them are known.
  bool SettleSizes(Operand& operand, Origin origin) const {
    if (!operand.partial_data) return origin == Origin::kOtherSizes;
    const std::vector<int64_t> sizes = operand.KnownIntegers();
    if (std::ranges::count(sizes, kUnknownSize) == 0) operand.data = operand.partial_data;
    operand.has_rows = !sizes.empty() && marks_.contains(sizes[0]);
    return CountMarks(sizes) == (operand.has_rows ? 1 : 0);
  }

  const Plan& plan_;
  const int64_t mark_;
  std::set<int64_t> marks_;  // That of the rows, and those of the items.
  std::map<ValueId, int64_t> items_of_offsets_;
  std::vector<Origin> origins_;
  Operands values_;
};

}  // namespace

// A constant of the model can pass for one mark, but not for both.
std::optional<std::string> WhyNotRowWise(const Plan& plan) {
  const std::optional<std::string> why = RowTracer(plan, 101).Run();
  return why ? why : RowTracer(plan, 103).Run();
}

}  // namespace fenc
