#include "engine/fusion/columns/plain_column.h"

namespace fenc {

// Matches load, lookup, cast, impute, subtract, multiply and subtract, from the last to the first.
// All but the load are optional.
std::optional<PlainColumn> MatchPlainColumn(const std::vector<Formula>& formulas, int id) {
  using Kind = ColumnInstruction::Kind;
  constexpr int kConstant = Formula::kConstant;
  const Formula* at = &formulas[id];
  const auto makes_float_by = [](const Formula& formula, Op op) {
    const ColumnInstruction& instruction = formula.instruction;
    return instruction.kind == Kind::kApply && instruction.function.op == op &&
           instruction.function.result == DataType::kFp32;
  };

  PlainColumn plain;
  for (const auto& [op, constant] :
       {std::pair{Op::kSub, &plain.mean}, {Op::kMul, &plain.scale}, {Op::kSub, &plain.offset}}) {
    if (!makes_float_by(*at, op) || at->operands[1] != kConstant) continue;
    plain.scales = true;
    *constant = FromWord<float>(at->instruction.constants[1]);
    at = &formulas[at->operands[0]];
  }
  if (makes_float_by(*at, Op::kWhere)) {
    const auto [condition, fill, value] = at->operands;
    if (condition == kConstant || fill != kConstant) return std::nullopt;
    const Formula& test = formulas[condition];
    if (test.instruction.function.op != Op::kIsNan || test.operands[0] != value)
      return std::nullopt;
    plain.imputes = true;
    plain.fill = FromWord<float>(at->instruction.constants[1]);
    at = &formulas[value];
  }
  if (makes_float_by(*at, Op::kCast) && at->instruction.function.operand != DataType::kUint64)
    at = &formulas[at->operands[0]];
  plain.value_type = at->instruction.function.result;
  if (at->instruction.kind == Kind::kLookUp && !at->instruction.unknown_fails) {
    plain.table = at->instruction.which;
    plain.default_value = at->instruction.constants[2];
    at = &formulas[at->operands[0]];
  }
  if (!at->is_load()) return std::nullopt;
  plain.input = at->instruction.which;
  plain.width = at->instruction.width;
  plain.column = at->instruction.column;
  plain.input_type = at->instruction.function.result;
  return plain;
}

}  // namespace fenc
