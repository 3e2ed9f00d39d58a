// fenc's own operators on vectors: Embedding, a table whose values they are, and ListPool.

#include <numeric>

#include "base/status.h"
#include "engine/ops/lists.h"
#include "engine/ops/primitives.h"

namespace fenc {
namespace {

constexpr int64_t kMaxWidth = 1 << 20;

// The items' axes that have a place for each item, and so not that of an item's own vector.
Shape ItemAxes(const Operands& inputs) {
  const Shape& shape = inputs[Bag::kItems].shape;
  const bool has_vector_axis =
      !inputs[Bag::kVectors].present && shape.size() > (inputs[Bag::kOffsets].present ? 1 : 0);
  return {shape.begin(), shape.end() - (has_vector_axis ? 1 : 0)};
}

const Operand& VectorsOf(const Operands& inputs) {
  return inputs[inputs[Bag::kVectors].present ? Bag::kVectors : Bag::kItems];
}

absl::StatusOr<Values> ExpandEmbedding(ParseContext& context) {
  const std::optional<Literal> keys = context.attributes.AnyTensor("keys_tensor");
  const std::optional<Literal> vectors = context.attributes.AnyTensor("values_tensor");
  const std::optional<Literal> unknown = context.attributes.AnyTensor("default_tensor");
  if (!keys || !vectors || !unknown)
    return Invalid("it needs keys_tensor, values_tensor and default_tensor");
  if (!IsLookupType(keys->type.dtype) || keys->type.rank() != 1) {
    return Invalid("keys_tensor is ", ToString(keys->type),
                   "; expected a list of INT16, INT32, INT64, FP32, FP64 or strings");
  }
  const TensorType& type = vectors->type;
  if (!Bag::CanPick(type) || type.shape[0] != keys->size()) {
    return Invalid("values_tensor is ", ToString(type),
                   "; expected FP32 or FP16, with a row of 1 to ", kMaxWidth, " for each of its ",
                   keys->size(), " keys");
  }
  if (const TensorType one{type.dtype, {type.shape[1]}}; unknown->type != one)
    return Invalid("default_tensor is ", ToString(unknown->type), "; expected ", ToString(one));
  std::vector<int32_t> numbers(std::min<int64_t>(keys->size(), INT32_MAX));
  std::iota(numbers.begin(), numbers.end(), 0);
  const Literal positions{{DataType::kInt32, {std::ssize(numbers)}},
                          HostBuffer::Of(std::move(numbers))};
  const ValueId found = context.EmitLookup(context.input(), *keys, positions,
                                           Literal::Scalar(DataType::kInt32, -1), false);
  return Values{context.Emit(
      std::make_shared<Bag>(Bag::Pooling::kNone, Lists{}, /*may_fail=*/false),
      {found, kNoValue, kNoValue, context.Constant(*vectors), context.Constant(*unknown)})};
}

absl::StatusOr<Values> ExpandListPool(ParseContext& context) {
  constexpr Bag::Pooling kPoolings[] = {Bag::Pooling::kSum, Bag::Pooling::kMean,
                                        Bag::Pooling::kMax};
  const Bag::Pooling pooling = kPoolings[context.attributes.Choice("mode", {"sum", "mean", "max"})];
  FENC_ASSIGN_OR_RETURN(const Lists lists, ListOperation::ReadLists(context.attributes));
  const ValueId offsets = context.input(1);
  ValueId weights = context.input(2);
  if (weights != kNoValue) weights = EmitCast(context, weights, DataType::kFp32);
  return Values{context.Emit(std::make_shared<Bag>(pooling, lists, offsets != kNoValue),
                             {context.input(), offsets, weights, kNoValue, kNoValue})};
}

}  // namespace

bool Bag::CanPick(const TensorType& vectors) {
  return (vectors.dtype == DataType::kFp32 || vectors.dtype == DataType::kFp16) &&
         vectors.rank() == 2 && vectors.shape[1] >= 1 && vectors.shape[1] <= kMaxWidth;
}

OperationPtr Bag::After(const LookupStep& lookup) const {
  auto fused = std::make_shared<Bag>(*this);
  fused->lookup_ = lookup;
  return fused;
}

OperationPtr Bag::After(const Bag& picker) const {
  auto fused = std::make_shared<Bag>(*this);
  fused->lookup_ = picker.lookup_;
  fused->may_fail_ |= picker.may_fail_;
  return fused;
}

bool Bag::KeepsRows(const Operands& inputs) const {
  const bool has_rows_axis = !pools() || inputs[kOffsets].present || ItemAxes(inputs).size() > 1;
  return inputs[kItems].has_rows && has_rows_axis &&
         inputs[kWeights].has_rows == inputs[kWeights].present;
}

absl::StatusOr<Types> Bag::InferLoosely(const Operands& inputs) const {
  if (!pools()) return Types{{.dtype = inputs[kVectors].dtype, .any_rank = true}};
  return Invalid("its inputs' ranks are unknown; give the model's inputs shapes");
}

absl::StatusOr<Types> Bag::Infer(const Operands& inputs) const {
  const Operand& vectors = VectorsOf(inputs);
  if (vectors.dtype != DataType::kFp32 && vectors.dtype != DataType::kFp16)
    return Invalid("its items are ", NameOf(vectors.dtype), "; expected FP32 or FP16");
  const Shape items = ItemAxes(inputs);
  FENC_ASSIGN_OR_RETURN(Shape shape, pools() ? RowsOf(items, inputs) : items);
  // A list of numbers pools to one number.
  if (&vectors == &inputs[kItems] && items.size() == vectors.shape.size())
    return Types{{vectors.dtype, shape}};
  shape.push_back(vectors.shape.back());
  if (pools() && shape.back() > BagStep::kMaxPooledWidth) {
    return Invalid("its vectors have ", shape.back(), " elements; the limit is ",
                   BagStep::kMaxPooledWidth);
  }
  return Types{{vectors.dtype, shape}};
}

Lowering Bag::Lower(const Operands& inputs, const Types& outputs) const {
  const Shape items = ItemAxes(inputs);
  const bool picks = inputs[kVectors].present;
  std::vector<int> step_inputs = {picks ? kVectors : kItems};
  BagStep step{
      .pooling = pooling_,
      .lists = pools() ? ListsOf(items, inputs, step_inputs) : Lists{.items = Product(items)},
      .type = outputs[0].dtype,
      .vectors = picks ? inputs[kVectors].shape[0] : Product(items),
      .looks_up = lookup_.has_value(),
      .lookup = lookup_.value_or(LookupStep{})};
  step.width = Product(outputs[0].shape) / (pools() ? step.lists.rows : step.lists.items);
  step.lookup.count = step.lists.items;
  if (picks) {
    step.ids_input = AddInput(inputs, kItems, step_inputs);
    step.lookup.key_type = inputs[kItems].dtype;
  }
  step.unknown_input = AddInput(inputs, kUnknown, step_inputs);
  step.weights_input = AddInput(inputs, kWeights, step_inputs);
  return {{step, step_inputs}};
}

std::span<const OperatorInfo> BagOperators() {
  static constexpr OperatorInfo kOperators[] = {
      {.domain = kOwnDomain, .op_type = "Embedding", .expand = ExpandEmbedding},
      {.domain = kOwnDomain, .op_type = "ListPool", .expand = ExpandListPool, .optional_inputs = 2},
  };
  return kOperators;
}

}  // namespace fenc
