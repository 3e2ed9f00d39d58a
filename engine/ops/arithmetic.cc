// Cast, arithmetic, comparisons, logic and Where.

#include <cmath>
#include <limits>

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
  const int64_t code = context.attributes.Int("to").value_or(0);
  if (code == OnnxCodeOf(DataType::kBf16))
    return Values{context.Emit(std::make_shared<CastToBf16>(), context.inputs)};
  FENC_ASSIGN_OR_RETURN(const DataType to, DataTypeOfOnnxCode(code));
  return Values{EmitCast(context, context.input(), to)};
}

absl::StatusOr<Values> ExpandCastLike(ParseContext& context) {
  context.attributes.Flag("saturate");
  context.attributes.String("round_mode");
  return Values{EmitCast(context, context.input(), context.OperandOf(context.input(1)).dtype)};
}

absl::StatusOr<Values> ExpandMean(ParseContext& context) {
  const ValueId sum = ExpandVariadic<Op::kAdd>(context)->front();
  const auto count = static_cast<double>(context.inputs.size());
  return Values{Emit(context, Op::kDiv, {sum, EmitScalar(context, count, context.dtype())})};
}

absl::StatusOr<Values> ExpandReciprocal(ParseContext& context) {
  return Values{
      Emit(context, Op::kDiv, {EmitScalar(context, 1, context.dtype()), context.input()})};
}

// The exponent may be of another type than the base, which is the result's.
absl::StatusOr<Values> ExpandPow(ParseContext& context) {
  const DataType type = context.dtype();
  const Operand exponent = context.OperandOf(context.input(1));
  if (exponent.data && exponent.rank() == 0 && exponent.dtype != DataType::kBytes &&
      exponent.Reals()[0] == 2)
    return Values{Emit(context, Op::kMul, {context.input(), context.input()})};
  const DataType wide =
      IsFloat(type) || IsFloat(exponent.dtype) ? DataType::kFp64 : DataType::kInt64;
  const DataType common = exponent.dtype == type ? type : wide;
  const ValueId power = Emit(
      context, Op::kPow,
      {EmitCast(context, context.input(), common), EmitCast(context, context.input(1), common)});
  return Values{EmitCast(context, power, type)};
}

absl::StatusOr<OperationPtr> ParseMod(ParseContext& context) {
  return std::make_shared<Pointwise>(context.attributes.Flag("fmod") ? Op::kRemainder : Op::kMod);
}

absl::StatusOr<OperationPtr> ParseBitShift(ParseContext& context) {
  if (!context.attributes.String("direction")) return Invalid("it has no direction");
  const bool left = context.attributes.Choice("direction", {"LEFT", "RIGHT"}) == 0;
  return std::make_shared<Pointwise>(left ? Op::kShiftLeft : Op::kShiftRight);
}

absl::StatusOr<Values> ExpandGreaterOrEqual(ParseContext& context) {
  return Values{Emit(context, Op::kLessOrEqual, {context.input(1), context.input()})};
}

absl::StatusOr<Values> ExpandXor(ParseContext& context) {
  return Values{
      Emit(context, Op::kEqual, {Emit(context, Op::kNot, {context.input()}), context.input(1)})};
}

absl::StatusOr<Values> ExpandIsInf(ParseContext& context) {
  if (!IsFloat(context.dtype()))
    return Unsupported("it does not work on ", NameOf(context.dtype()));
  const bool positive = context.attributes.Int("detect_positive") != 0;
  const bool negative = context.attributes.Int("detect_negative") != 0;
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const double wanted = positive ? kInfinity : negative ? -kInfinity : std::nan("");
  const ValueId x =
      positive && negative ? Emit(context, Op::kAbs, {context.input()}) : context.input();
  return Values{Emit(context, Op::kEqual, {x, EmitScalar(context, wanted, context.dtype())})};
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

constexpr OperatorInfo Spelled(const char* op_type, decltype(OperatorInfo::expand) expand,
                               int inputs = 1, int optional_inputs = 0) {
  return {.op_type = op_type,
          .expand = expand,
          .layout = Layout::kAny,
          .inputs = inputs,
          .optional_inputs = optional_inputs};
}

}  // namespace

std::span<const OperatorInfo> ArithmeticOperators() {
  constexpr int kAny = OperatorInfo::kAny;
  static constexpr OperatorInfo kOperators[] = {
      Plain<Op::kAbs>("Abs", 1),
      Plain<Op::kAdd>("Add", 2),
      Plain<Op::kAnd>("And", 2),
      Plain<Op::kCeil>("Ceil", 1),
      Plain<Op::kCos>("Cos", 1),
      Plain<Op::kDiv>("Div", 2),
      Plain<Op::kEqual>("Equal", 2),
      Plain<Op::kErf>("Erf", 1),
      Plain<Op::kExp>("Exp", 1),
      Plain<Op::kFloor>("Floor", 1),
      Plain<Op::kGreater>("Greater", 2),
      Plain<Op::kIsNan>("IsNaN", 1),
      Plain<Op::kLess>("Less", 2),
      Plain<Op::kLessOrEqual>("LessOrEqual", 2),
      Plain<Op::kLog>("Log", 1),
      Plain<Op::kMul>("Mul", 2),
      Plain<Op::kNeg>("Neg", 1),
      Plain<Op::kNot>("Not", 1),
      Plain<Op::kOr>("Or", 2),
      Plain<Op::kRound>("Round", 1),
      Plain<Op::kSigmoid>("Sigmoid", 1),
      Plain<Op::kSign>("Sign", 1),
      Plain<Op::kSin>("Sin", 1),
      Plain<Op::kSqrt>("Sqrt", 1),
      Plain<Op::kSub>("Sub", 2),
      Plain<Op::kTanh>("Tanh", 1),
      Plain<Op::kWhere>("Where", 3),
      {.op_type = "BitShift", .parse = ParseBitShift, .layout = Layout::kAny, .inputs = 2},
      {.op_type = "Mod", .parse = ParseMod, .layout = Layout::kAny, .inputs = 2},
      Spelled("Cast", ExpandCast),
      Spelled("CastLike", ExpandCastLike, 2),
      Spelled("Clip", ExpandClip, 1, 2),
      Spelled("GreaterOrEqual", ExpandGreaterOrEqual, 2),
      Spelled("IsInf", ExpandIsInf),
      Spelled("Max", ExpandVariadic<Op::kMax>, 1, kAny),
      Spelled("Mean", ExpandMean, 1, kAny),
      Spelled("Min", ExpandVariadic<Op::kMin>, 1, kAny),
      Spelled("Pow", ExpandPow, 2),
      Spelled("Reciprocal", ExpandReciprocal),
      Spelled("Relu", ExpandRelu),
      Spelled("Sum", ExpandVariadic<Op::kAdd>, 1, kAny),
      Spelled("Xor", ExpandXor, 2),
  };
  return kOperators;
}

}  // namespace fenc
