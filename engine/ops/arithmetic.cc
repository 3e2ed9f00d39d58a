// Cast, arithmetic, comparisons, logic and Where.

#include "base/status.h"
#include "engine/ops/primitives.h"
#include "engine/ops/resample_builder.h"

namespace fenc {
namespace {

// Nothing but an output may read BF16, so this hides from the passes that would move work past it.
class CastToBf16 final : public Operation, public Composable {
 public:
  Traits traits() const override { return {.composable = this}; }

  absl::StatusOr<Types> Infer(const Operands& inputs) const override { return cast_.Infer(inputs); }
  absl::StatusOr<Types> InferLoosely(const Operands& inputs) const override {
    return cast_.InferLoosely(inputs);
  }
  Lowering Lower(const Operands& inputs, const Types& outputs) const override {
    return cast_.Lower(inputs, outputs);
  }
  bool KeepsRows(const Operands& /*inputs*/) const override { return true; }

  Link LinkOf(const Operands& /*inputs*/) const override { return {Link::kArithmetic}; }
  bool Compose(FilterBuilder& /*builder*/, const Operands& /*inputs*/,
               const TensorType& /*output*/) const override {
    return false;
  }
  bool Reframe(ResampleBuilder& builder, const Operands& inputs,
               const TensorType& /*output*/) const override {
    return builder.AddArithmetic({*cast_.FunctionFor(inputs)}, 0);
  }

 private:
  Pointwise cast_{Op::kCast, DataType::kBf16};
};

template <Op kOp>
absl::StatusOr<OperationPtr> ParsePointwise(ParseContext& /*context*/) {
  return std::make_shared<Pointwise>(kOp);
}

template <Op kOp>
absl::StatusOr<Values> ExpandVariadic(ParseContext& context) {
  ValueId result = context.input();
  for (size_t i = 1; i < context.inputs.size(); ++i)
    result = Emit(context, kOp, {result, context.inputs[i]});
  return Values{result};
}

absl::StatusOr<Values> ExpandCast(ParseContext& context) {
  // These two concern only 8-bit floats.
  context.attributes.Flag("saturate");
  context.attributes.String("round_mode");
  constexpr int64_t kOnnxBf16 = 16;
  const int64_t code = context.attributes.Int("to").value_or(0);
  if (code == kOnnxBf16)
    return Values{context.Emit(std::make_shared<CastToBf16>(), context.inputs)};
  FENC_ASSIGN_OR_RETURN(const DataType to, DataTypeOfOnnxCode(code));
  return Values{EmitCast(context, context.input(), to)};
}

absl::StatusOr<Values> ExpandClip(ParseContext& context) {
  ValueId result = context.input();
  size_t position = 1;
  for (const auto& [name, op] : {std::pair{"min", Op::kMax}, {"max", Op::kMin}}) {
    const std::optional<float> attribute = context.attributes.Float(name);
    const ValueId bound =
        attribute ? EmitScalar(context, *attribute, context.dtype()) : context.input(position);
    if (bound != kNoValue) result = Emit(context, op, {result, bound});
    ++position;
  }
  return Values{result};
}

absl::StatusOr<Values> ExpandRelu(ParseContext& context) {
  return Values{
      Emit(context, Op::kMax, {context.input(), EmitScalar(context, 0, context.dtype())})};
}

template <Op kOp>
constexpr OperatorInfo Plain(const char* op_type, int inputs) {
  return {
      .op_type = op_type, .parse = ParsePointwise<kOp>, .layout = Layout::kAny, .inputs = inputs};
}

}  // namespace

std::span<const OperatorInfo> ArithmeticOperators() {
  constexpr int kAny = OperatorInfo::kAny;
  static constexpr OperatorInfo kOperators[] = {
      Plain<Op::kAbs>("Abs", 1),
      Plain<Op::kAdd>("Add", 2),
      Plain<Op::kAnd>("And", 2),
      Plain<Op::kCeil>("Ceil", 1),
      Plain<Op::kDiv>("Div", 2),
      Plain<Op::kEqual>("Equal", 2),
      Plain<Op::kExp>("Exp", 1),
      Plain<Op::kFloor>("Floor", 1),
      Plain<Op::kGreater>("Greater", 2),
      Plain<Op::kIsNan>("IsNaN", 1),
      Plain<Op::kLess>("Less", 2),
      Plain<Op::kLog>("Log", 1),
      Plain<Op::kMul>("Mul", 2),
      Plain<Op::kNeg>("Neg", 1),
      Plain<Op::kNot>("Not", 1),
      Plain<Op::kOr>("Or", 2),
      Plain<Op::kRound>("Round", 1),
      Plain<Op::kSqrt>("Sqrt", 1),
      Plain<Op::kSub>("Sub", 2),
      Plain<Op::kWhere>("Where", 3),
      {.op_type = "Cast", .expand = ExpandCast, .layout = Layout::kAny},
      {.op_type = "Clip", .expand = ExpandClip, .layout = Layout::kAny, .optional_inputs = 2},
      {.op_type = "Max",
       .expand = ExpandVariadic<Op::kMax>,
       .layout = Layout::kAny,
       .optional_inputs = kAny},
      {.op_type = "Min",
       .expand = ExpandVariadic<Op::kMin>,
       .layout = Layout::kAny,
       .optional_inputs = kAny},
      {.op_type = "Relu", .expand = ExpandRelu, .layout = Layout::kAny},
  };
  return kOperators;
}

}  // namespace fenc
