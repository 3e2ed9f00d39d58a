// fenc's own operators on lists, but for ListPool. ONNX has none for lists of different lengths.

#include "engine/ops/lists.h"

#include "base/status.h"
#include "engine/ops/primitives.h"

namespace fenc {
namespace {

using Kind = ListStep::Kind;

class ListFunction final : public ListOperation {
 public:
  explicit ListFunction(const ListStep& step) : ListOperation(step.lists), step_(step) {}

  Traits traits() const override {
    return {.kind = "list", .may_fail = true, .reads_text_on_gpu = !reads_items(), .list = this};
  }
  bool gives_items() const override { return step_.kind == Kind::kCopy; }
  bool reads_items() const override { return step_.kind != Kind::kLength; }

  bool KeepsRows(const Operands& inputs) const override {
    return inputs[kItems].has_rows && (inputs[kOffsets].present || inputs[kItems].rank() > 1) &&
           inputs[kWeights].has_rows == inputs[kWeights].present;
  }

  absl::StatusOr<Types> InferLoosely(const Operands& /*inputs*/) const override {
    return Invalid("its inputs' ranks are unknown; give the model's inputs shapes");
  }

  absl::StatusOr<Types> Infer(const Operands& inputs) const override {
    FENC_ASSIGN_OR_RETURN(Shape shape, RowsOf(inputs[kItems].shape, inputs));
    if (gives_items()) return Types{inputs[kItems]};
    if (step_.kind != Kind::kLength) shape.push_back(step_.width);
    return Types{{step_.type, shape}};
  }

  Lowering Lower(const Operands& inputs, const Types& outputs) const override {
    ListStep step = step_;
    std::vector<int> step_inputs;
    if (reads_items()) step_inputs.push_back(kItems);
    step.lists = ListsOf(inputs[kItems].shape, inputs, step_inputs);
    step.weights_input = AddInput(inputs, kWeights, step_inputs);
    step.item_type = inputs[kItems].dtype;
    step.elements = step.kind == Kind::kCount ? step.lists.rows : Product(outputs[0].shape);
    if (gives_items()) step.elements = std::max(step.elements, step.lists.rows);
    return {{step, step_inputs}};
  }

 private:
  ListStep step_;
};

absl::StatusOr<Values> EmitList(ParseContext& context, ListStep step, ValueId weights = kNoValue) {
  FENC_ASSIGN_OR_RETURN(step.lists, ListOperation::ReadLists(context.attributes));
  if (step.kind == Kind::kCopy && step.lists.most_kept != INT64_MAX)
    return Invalid("it keeps every item; to keep the first or the last, use ListPad");
  if (step.kind == Kind::kPad) step.lists.most_kept = std::min(step.lists.most_kept, step.width);
  return Values{context.Emit(std::make_shared<ListFunction>(step),
                             {context.input(), context.input(1), weights})};
}

absl::StatusOr<int64_t> ReadSize(Attributes& attributes, const char* name) {
  const std::optional<int64_t> size = attributes.Int(name);
  if (size && *size >= 1 && *size <= INT32_MAX) return *size;
  return Invalid("it needs the attribute ", name, ", from 1 to ", INT32_MAX);
}

absl::StatusOr<Values> ExpandList(ParseContext& context) {
  return EmitList(context, {.kind = Kind::kCopy, .type = context.dtype()});
}

absl::StatusOr<Values> ExpandListLength(ParseContext& context) {
  return EmitList(context, {.kind = Kind::kLength});
}

absl::StatusOr<Values> ExpandListPad(ParseContext& context) {
  ListStep step{.kind = Kind::kPad, .type = context.dtype()};
  FENC_ASSIGN_OR_RETURN(step.width, ReadSize(context.attributes, "length"));
  step.pads_before = context.attributes.Choice("side", {"after", "before"}) == 1;
  const Operand padding = context.OperandOf(context.input(2));
  if (!padding.data || padding.dtype != step.type || Product(padding.shape) != 1)
    return Invalid("its padding must be one constant of its items' type, ", NameOf(step.type));
  step.padding = padding.Integers()[0];
  return EmitList(context, step);
}

absl::StatusOr<Values> ExpandListCount(ParseContext& context) {
  ListStep step{.kind = Kind::kCount};
  FENC_ASSIGN_OR_RETURN(step.width, ReadSize(context.attributes, "depth"));
  FENC_ASSIGN_OR_RETURN(
      step.type,
      DataTypeOfOnnxCode(context.attributes.Int("to").value_or(OnnxCodeOf(DataType::kFp32))));
  if (step.type != DataType::kFp32 && step.type != DataType::kFp64 && step.type != DataType::kInt64)
    return Invalid("it cannot count in ", NameOf(step.type), "; expected FP32, FP64 or INT64");
  if (!IsInteger(context.dtype()) || context.dtype() == DataType::kUint64)
    return Invalid("its items are ", NameOf(context.dtype()), "; expected integer codes");
  const ValueId weights = context.input(2);
  return EmitList(context, step,
                  weights == kNoValue ? weights : EmitCast(context, weights, step.type));
}

}  // namespace

absl::StatusOr<Lists> ListOperation::ReadLists(Attributes& attributes) {
  Lists lists{.most_kept = attributes.Int("most").value_or(INT64_MAX),
              .keeps_last = attributes.Choice("keep", {"first", "last"}) == 1,
              .has_last_offset = attributes.Int("include_last_offset") != 0};
  if (lists.most_kept < 1) return Invalid("most is ", lists.most_kept, "; expected 1 or more");
  return lists;
}

absl::StatusOr<Shape> ListOperation::RowsOf(const Shape& items, const Operands& inputs) const {
  const Operand& offsets = inputs[kOffsets];
  const Operand& weights = inputs[kWeights];
  if (weights.present && !std::ranges::equal(weights.shape, items, std::not_fn(Differ))) {
    return Invalid("its weights are ", FormatShape(weights.shape), ", but its items are ",
                   FormatShape(items));
  }
  if (items.empty()) return Invalid("its items have no axis for a list");
  if (!offsets.present) return Shape(items.begin(), items.end() - 1);
  if ((offsets.dtype != DataType::kInt32 && offsets.dtype != DataType::kInt64) ||
      offsets.rank() != 1)
    return Invalid("its offsets are ", ToString(offsets), "; expected INT32 or INT64 of one axis");
  if (items.size() != 1)
    return Invalid("its items are ", FormatShape(items), "; with offsets, they must have one axis");
  if (offsets.shape[0] == kFreeDim) return Shape{kFreeDim};
  const int64_t rows = offsets.shape[0] - (lists_.has_last_offset ? 1 : 0);
  if (rows < 0)
    return Invalid("it has no offsets; N lists need N + 1, from 0 to the number of items");
  if (rows == 0 && items[0] > 0)
    return Invalid("it has ", items[0], " items, but offsets for no list");
  return Shape{rows};
}

Lists ListOperation::ListsOf(const Shape& items, const Operands& inputs,
                             std::vector<int>& step_inputs) const {
  Lists lists = lists_;
  lists.rows = Product(*RowsOf(items, inputs));
  lists.items = Product(items);
  lists.length = items.back();
  lists.wide_offsets = inputs[kOffsets].dtype == DataType::kInt64;
  lists.offsets_input = AddInput(inputs, kOffsets, step_inputs);
  return lists;
}

int8_t ListOperation::AddInput(const Operands& inputs, int operand, std::vector<int>& step_inputs) {
  if (!inputs[operand].present) return kNoInput;
  step_inputs.push_back(operand);
  return static_cast<int8_t>(step_inputs.size() - 1);
}

std::span<const OperatorInfo> ListOperators() {
  constexpr auto kOwn = [](const char* op_type, auto expand, int inputs, int optional_inputs) {
    return OperatorInfo{.domain = kOwnDomain,
                        .op_type = op_type,
                        .expand = expand,
                        .inputs = inputs,
                        .optional_inputs = optional_inputs};
  };
  static constexpr OperatorInfo kOperators[] = {
      kOwn("List", ExpandList, 2, 0),
      kOwn("ListCount", ExpandListCount, 1, 2),
      kOwn("ListLength", ExpandListLength, 2, 0),
      kOwn("ListPad", ExpandListPad, 3, 0),
  };
  return kOperators;
}

}  // namespace fenc
