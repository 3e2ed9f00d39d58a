// Binarizer, Imputer, Normalizer and Scaler, each spelled with arithmetic.

#include <cmath>

#include "base/status.h"
#include "engine/ops/primitives.h"

namespace fenc {
namespace {

// One value stands for every feature, and must not add an axis to a scalar.
ValueId PerFeature(ParseContext& context, Literal list, DataType type) {
  if (list.size() == 1) list.type.shape.clear();
  return EmitCast(context, context.Constant(list), type);
}

ValueId EmitPerFeature(ParseContext& context, Op op, const Values& operands) {
  return context.Emit(std::make_shared<Pointwise>(op, DataType::kBool, /*feature_axis=*/-1),
                      operands);
}

absl::StatusOr<Values> ExpandBinarizer(ParseContext& context) {
  const DataType type = IsFloat(context.dtype()) ? context.dtype() : DataType::kFp64;
  const ValueId threshold =
      EmitScalar(context, context.attributes.Float("threshold").value_or(0), type);
  const ValueId above =
      Emit(context, Op::kGreater, {EmitCast(context, context.input(), type), threshold});
  return Values{EmitCast(context, above, context.dtype())};
}

absl::StatusOr<Values> ExpandImputer(ParseContext& context) {
  const DataType type = context.dtype();
  const std::optional<Literal> floats = context.attributes.AnyTensor("imputed_value_floats");
  const std::optional<Literal> integers = context.attributes.AnyTensor("imputed_value_int64s");
  const float missing_float = context.attributes.Float("replaced_value_float").value_or(0);
  const int64_t missing_integer = context.attributes.Int("replaced_value_int64").value_or(0);
  const std::optional<Literal>& imputed = IsFloat(type) ? floats : integers;
  if (!imputed) {
    return Invalid("an input of ", NameOf(type), " needs imputed_value_",
                   IsFloat(type) ? "floats" : "int64s");
  }
  const Literal marker = IsFloat(type) ? Literal::Scalar(DataType::kFp32, ToWord(missing_float))
                                       : Literal::Scalar(DataType::kInt64, missing_integer);
  const ValueId missing =
      IsFloat(type) && std::isnan(missing_float)
          ? Emit(context, Op::kIsNan, {context.input()})
          : Emit(context, Op::kEqual, {context.input(), PerFeature(context, marker, type)});
  return Values{EmitPerFeature(context, Op::kWhere,
                               {missing, PerFeature(context, *imputed, type), context.input()})};
}

// As scikit-learn does it: by magnitudes, keeping signs, and leaving a row of zeros alone.
absl::StatusOr<Values> ExpandNormalizer(ParseContext& context) {
  const int norm = context.attributes.Choice("norm", {"MAX", "L1", "L2"});
  const ValueId x = EmitCast(context, context.input(), DataType::kFp64);
  const ValueId terms = norm == 2 ? Emit(context, Op::kMul, {x, x}) : Emit(context, Op::kAbs, {x});
  const auto how = norm == 0 ? AggregateStep::Kind::kMax : AggregateStep::Kind::kSum;
  ValueId size = EmitReduction(context, how, terms, {-1}, /*keep_axes=*/true);
  if (norm == 2) size = Emit(context, Op::kSqrt, {size});
  const ValueId zero = Emit(context, Op::kEqual, {size, EmitScalar(context, 0, DataType::kFp64)});
  const ValueId divisor =
      Emit(context, Op::kWhere, {zero, EmitScalar(context, 1, DataType::kFp64), size});
  return Values{EmitCast(context, Emit(context, Op::kDiv, {x, divisor}), DataType::kFp32)};
}

absl::StatusOr<Values> ExpandScaler(ParseContext& context) {
  const DataType type = context.dtype() == DataType::kFp64 ? DataType::kFp64 : DataType::kFp32;
  ValueId result = EmitCast(context, context.input(), type);
  for (const auto& [name, op] : {std::pair{"offset", Op::kSub}, {"scale", Op::kMul}}) {
    if (const std::optional<Literal> list = context.attributes.AnyTensor(name)) {
      result = EmitPerFeature(context, op, {result, PerFeature(context, *list, type)});
    }
  }
  return Values{EmitCast(context, result, DataType::kFp32)};
}

}  // namespace

std::span<const OperatorInfo> ScalerOperators() {
  static constexpr OperatorInfo kOperators[] = {
      {"ai.onnx.ml", "Binarizer", nullptr, ExpandBinarizer},
      {"ai.onnx.ml", "Imputer", nullptr, ExpandImputer},
      {"ai.onnx.ml", "Normalizer", nullptr, ExpandNormalizer},
      {"ai.onnx.ml", "Scaler", nullptr, ExpandScaler},
  };
  return kOperators;
}

}  // namespace fenc
