#include "engine/ops/nan_guard.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "engine/ops/primitives.h"

namespace fenc {
namespace {

bool CastsFloatToInteger(const std::optional<Function>& function) {
  return function && function->op == Op::kCast && IsFloat(function->operand) &&
         !IsFloat(function->result);
}

// The floats of type `Float` that truncate to an integer of `type` lie strictly between these.
template <typename Float>
std::pair<double, double> BoundsOf(DataType type) {
  std::pair<double, double> bounds;
  WithStoredType(type, [&]<typename T>(T) {
    if constexpr (std::is_integral_v<T>) {
      const auto lowest = static_cast<Float>(std::numeric_limits<T>::min());
      const Float next_below = std::nextafter(lowest, -std::numeric_limits<Float>::infinity());
      bounds = {std::min(lowest - 1, next_below), std::ldexp(1.0, std::numeric_limits<T>::digits)};
    }
  });
  return bounds;
}

// Whether `floats` is a constant whose elements all truncate to an integer that `type` holds.
bool IsKnownToFit(const Operand& floats, DataType type) {
  if (!floats.data) return false;
  const std::pair<double, double> bounds = BoundsOf<double>(type);
  return std::ranges::all_of(floats.Reals(),
                             [&](double x) { return x > bounds.first && x < bounds.second; });
}

ValueId EmitShadowOfCast(ParseContext& context, ValueId floats, DataType to,
                         bool marks_out_of_range) {
  const ValueId nan = EmitScalar(context, std::nan(""), DataType::kFp32);
  const ValueId zero = EmitScalar(context, 0, DataType::kFp32);
  if (!marks_out_of_range)
    return Emit(context, Op::kWhere, {Emit(context, Op::kIsNan, {floats}), nan, zero});
  const bool is_double = context.OperandOf(floats).dtype == DataType::kFp64;
  const DataType type = is_double ? DataType::kFp64 : DataType::kFp32;
  const auto [below, above] = is_double ? BoundsOf<double>(to) : BoundsOf<float>(to);
  const ValueId x = EmitCast(context, floats, type);
  const ValueId fits = Emit(context, Op::kAnd,
                            {Emit(context, Op::kGreater, {x, EmitScalar(context, below, type)}),
                             Emit(context, Op::kLess, {x, EmitScalar(context, above, type)})});
  return Emit(context, Op::kWhere, {fits, zero, nan});
}

// The shadow of a value that no cast has touched. Nothing is less than itself, not even NaN.
ValueId EmitZerosLike(ParseContext& context, ValueId value) {
  return EmitCast(context, Emit(context, Op::kLess, {value, value}), DataType::kFp32);
}

// For an operation that is not pointwise: the operands whose elements it moves, or reduces or
// filters in a way that a NaN survives.
std::vector<int> CarriersOf(const Operation& operation, const Operands& inputs, DataType output) {
  if (inputs[0].dtype != output || operation.traits().needs_exact_inputs) return {};
  if (operation.traits().only_moves && !operation.traits().gathers) {
    std::vector<int> carriers;
    for (int i = 0; i < std::ssize(inputs); ++i) {
      if (!operation.IsParameter(i)) carriers.push_back(i);
    }
    return carriers;
  }
  const bool carries = operation.traits().gathers ||
                       LinkOf(operation, inputs).role != Link::kNone ||
                       operation.traits().reduction != nullptr;
  return carries ? std::vector{0} : std::vector<int>{};
}

}  // namespace

ValueId NanGuard::Replace(ParseContext& context, ValueId value, Word stand_in) {
  emitting_ = true;
  const DataType given = context.OperandOf(value).dtype;
  const DataType type = IsFloat(given) ? given : DataType::kInt64;
  const ValueId is_marked =
      Emit(context, Op::kIsNan, {ShadowOf(context, value, Marks::kNanAndOutOfRange)});
  const ValueId replaced = Emit(context, Op::kWhere,
                                {is_marked, context.Constant(Literal::Scalar(type, stand_in)),
                                 EmitCast(context, value, type)});
  emitting_ = false;
  return replaced;
}

ValueId NanGuard::Note(ParseContext& context, const OperationPtr& operation, const Values& operands,
                       ValueId output) {
  if (emitting_) return output;
  const auto* pointwise = operation->traits().pointwise;
  const auto is_followed = [&](ValueId id) { return recipes_.contains(id); };
  if (pointwise == nullptr && std::ranges::none_of(operands, is_followed)) return output;

  Operands inputs;
  for (const ValueId id : operands) inputs.push_back(context.OperandOf(id));
  const DataType type = context.OperandOf(output).dtype;
  Recipe recipe{operation, operands};
  if (pointwise != nullptr) recipe.function = *pointwise->FunctionFor(inputs);

  // A one-hot may be spelled as a comparison with each category, and NaN equals none.
  if (recipe.function && recipe.function->op == Op::kEqual) {
    emitting_ = true;
    for (const ValueId id : operands) {
      if (!is_followed(id)) continue;
      const ValueId shadow = ShadowOf(context, id, Marks::kNan);
      output = Emit(context, Op::kAnd, {output, Emit(context, Op::kEqual, {shadow, shadow})});
    }
    emitting_ = false;
  }
  if (type == DataType::kBool) return output;

  if (recipe.function) {
    for (int i = recipe.function->op == Op::kWhere ? 1 : 0; i < std::ssize(operands); ++i)
      recipe.carriers.push_back(i);
  } else {
    recipe.carriers = CarriersOf(*operation, inputs, type);
    // A shadow is padded with zeros, whatever its value is padded with.
    if (context.node.op_type == "Pad" && operands.size() > 2) recipe.operands[2] = kNoValue;
  }
  if ((CastsFloatToInteger(recipe.function) && !IsKnownToFit(inputs[0], type)) ||
      std::ranges::any_of(recipe.carriers, [&](int i) { return is_followed(operands[i]); })) {
    recipes_.emplace(output, std::move(recipe));
  }
  return output;
}

NanGuard::Marks NanGuard::MarksOfOperands(const Recipe& recipe, Marks marks) {
  const bool clips =
      recipe.function && (recipe.function->op == Op::kMin || recipe.function->op == Op::kMax);
  return clips ? Marks::kNan : marks;
}

// A chain may be as long as the model, so this does not recurse. Values are numbered in the order
// they are computed, and so the set puts operands before their readers.
ValueId NanGuard::ShadowOf(ParseContext& context, ValueId value, Marks marks) {
  std::set<std::pair<ValueId, Marks>> lacking;
  for (std::vector pending = {std::pair{value, marks}}; !pending.empty();) {
    const std::pair<ValueId, Marks> wanted = pending.back();
    pending.pop_back();
    const auto found = recipes_.find(wanted.first);
    if (found == recipes_.end() || shadows_.contains(wanted) || !lacking.insert(wanted).second)
      continue;
    const Recipe& recipe = found->second;
    for (const int i : recipe.carriers)
      pending.emplace_back(recipe.operands[i], MarksOfOperands(recipe, wanted.second));
  }
  for (const std::pair<ValueId, Marks>& wanted : lacking)
    shadows_[wanted] = EmitShadow(context, recipes_.at(wanted.first), wanted.second);
  return shadows_.at({value, marks});
}

ValueId NanGuard::EmitShadow(ParseContext& context, const Recipe& recipe, Marks marks) {
  const auto shadow_of = [&](ValueId id) {
    return recipes_.contains(id) ? shadows_.at({id, MarksOfOperands(recipe, marks)})
                                 : EmitZerosLike(context, id);
  };
  if (!recipe.function || recipe.function->op == Op::kWhere) {
    Values operands = recipe.operands;
    for (const int i : recipe.carriers) operands[i] = shadow_of(operands[i]);
    return context.Emit(recipe.operation, operands);
  }

  // Arithmetic is marked wherever an operand is, which a sum of their shadows gives.
  Values terms;
  if (CastsFloatToInteger(recipe.function)) {
    terms.push_back(EmitShadowOfCast(context, recipe.operands[0], recipe.function->result,
                                     marks == Marks::kNanAndOutOfRange));
  }
  for (const ValueId id : recipe.operands) {
    const Operand operand = context.OperandOf(id);
    const bool may_widen = recipe.operands.size() > 1 && (operand.any_rank || operand.rank() > 0);
    if (recipes_.contains(id) || may_widen) terms.push_back(shadow_of(id));
  }
  return terms.size() == 1 ? terms[0] : Emit(context, Op::kAdd, terms);
}

}  // namespace fenc
