// BatchNormalization, which is spelled with arithmetic, and LRN.

#include <algorithm>

#include "engine/ops/filter_builder.h"
#include "engine/ops/image_operation.h"
#include "engine/ops/primitives.h"

namespace fenc {
namespace {

absl::StatusOr<Values> ExpandBatchNormalization(ParseContext& context) {
  const Operand input = context.OperandOf(context.input());
  FENC_RETURN_IF_ERROR(CheckIsFloat(input));
  context.attributes.Float("momentum");  // It concerns only training.
  if (context.attributes.Flag("training_mode"))
    return Unsupported("training_mode is not supported");
  if (context.attributes.Int("spatial") == 0) return Unsupported("spatial=0 is not supported");
  int64_t channels = input.rank() > 1 ? input.shape[1] : 1;

  const DataType real = input.dtype == DataType::kFp64 ? DataType::kFp64 : DataType::kFp32;
  Values statistics;
  for (const char* name : {"scale", "bias", "mean", "variance"}) {
    ValueId value = context.input(statistics.size() + 1);
    const Operand given = context.OperandOf(value);
    if (given.rank() != 1 || Differ(given.shape[0], channels)) {
      return Invalid("its ", name, " is ", ToString(given), ", but it is for ", channels,
                     " channels");
    }
    channels = std::max(channels, given.shape[0]);
    for (int axis = 2; axis < input.rank(); ++axis) value = EmitUnsqueeze(context, value, -1);
    statistics.push_back(EmitCast(context, value, real));
  }
  const ValueId epsilon =
      EmitScalar(context, context.attributes.Float("epsilon").value_or(1e-5F), real);
  const ValueId deviation =
      Emit(context, Op::kSqrt, {Emit(context, Op::kAdd, {statistics[3], epsilon})});
  const ValueId scale = Emit(context, Op::kDiv, {statistics[0], deviation});
  const ValueId centred =
      context.Emit(std::make_shared<Pointwise>(Op::kSub, DataType::kBool, /*feature_axis=*/1),
                   {EmitCast(context, context.input(), real), statistics[2]});
  const ValueId result =
      Emit(context, Op::kAdd, {Emit(context, Op::kMul, {centred, scale}), statistics[1]});
  return Values{EmitCast(context, result, input.dtype)};
}

// The images are channels-last.
class Lrn final : public Operation {
 public:
  explicit Lrn(const LrnStep& step) : step_(step) {}

  Traits traits() const override { return {.kind = "window", .channels_last = true}; }

  bool KeepsRows(const Operands& /*inputs*/) const override { return true; }

  absl::StatusOr<Types> Infer(const Operands& inputs) const override {
    FENC_RETURN_IF_ERROR(CheckFilterSizes(inputs[0], inputs[0]));
    return Types{inputs[0]};
  }

  Lowering Lower(const Operands& inputs, const Types& /*outputs*/) const override {
    LrnStep step = step_;
    step.type = inputs[0].dtype;
    step.channels = static_cast<int32_t>(inputs[0].shape.back());
    step.pixels = static_cast<int32_t>(Product(inputs[0].shape) / step.channels);
    return {{step}};
  }

 private:
  LrnStep step_;
};

absl::StatusOr<Values> ExpandLrn(ParseContext& context) {
  const Operand input = context.OperandOf(context.input());
  FENC_RETURN_IF_ERROR(CheckIsFloat(input));
  if (input.rank() < 3) return Invalid("expected rank 3 or more, got ", ToString(input));
  Attributes& attributes = context.attributes;
  const std::optional<int64_t> size = attributes.Int("size");
  if (!size) return Invalid("it has no size");
  if (*size < 1 || *size > INT32_MAX) return Invalid("size ", *size, " is out of range");
  const LrnStep step{
      .before = static_cast<int32_t>((*size - 1) / 2),
      .after = static_cast<int32_t>(*size / 2),
      .bias = attributes.Float("bias").value_or(1),
      .scale = attributes.Float("alpha").value_or(1e-4F) / static_cast<double>(*size),
      .beta = attributes.Float("beta").value_or(0.75F)};
  return Values{EmitChannelsFirst(
      context,
      context.Emit(std::make_shared<Lrn>(step), {EmitChannelsLast(context, context.input())}))};
}

}  // namespace

std::span<const OperatorInfo> NormalisationOperators() {
  static constexpr OperatorInfo kOperators[] = {
      {.op_type = "BatchNormalization",
       .expand = ExpandBatchNormalization,
       .layout = Layout::kImage,
       .inputs = 5},
      {.op_type = "LRN", .expand = ExpandLrn, .layout = Layout::kImage},
  };
  return kOperators;
}

}  // namespace fenc
