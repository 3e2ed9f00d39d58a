// The pointwise functions, and what the planner must know of each. function.h computes them.
#pragma once

#include <cstdint>

namespace fenc {

// Nothing depends on their order. The compiler warns of a new one, and CI fails, until TraitsOf and
// function.h each have a case for it.
enum class Op : uint8_t {
  kCopy,
  kCast,
  kWhere,
  kNot,
  kAnd,
  kOr,
  kAdd,
  kSub,
  kMul,
  kDiv,
  kMod,        // It has the divisor's sign.
  kRemainder,  // It has the dividend's.
  kPow,
  kShiftLeft,
  kShiftRight,
  kMin,
  kMax,
  kAbs,
  kNeg,
  kSign,
  kLess,
  kLessOrEqual,
  kGreater,
  kEqual,
  kReplacesMax,  // Whether a replaces b as the maximum: it is greater, or the first NaN.
  kRamp,         // a + c * b, for an integer c.
  kIsNan,
  kSqrt,
  kLog,
  kExp,
  kSigmoid,
  kTanh,
  kErf,
  kSin,
  kCos,
  kFloor,
  kCeil,
  kRound,
};

struct OpTraits {
  enum Operands : uint8_t { kAnything, kNoText, kBools, kNumbers, kIntegers, kFloats };

  Operands takes = kNumbers;
  bool is_test = false;  // It gives BOOL, whatever it takes.
  bool jumps = false;    // The last bit of an operand may change the result outright.
};

constexpr OpTraits TraitsOf(Op op) {
  switch (op) {
    case Op::kWhere:
      return {OpTraits::kAnything};
    case Op::kEqual:
      return {.takes = OpTraits::kAnything, .is_test = true, .jumps = true};
    case Op::kCast:
      return {OpTraits::kNoText};
    case Op::kNot:
    case Op::kAnd:
    case Op::kOr:
      return {OpTraits::kBools};
    case Op::kCopy:
    case Op::kAdd:
    case Op::kSub:
    case Op::kMul:
    case Op::kDiv:
    case Op::kPow:
    case Op::kMin:
    case Op::kMax:
    case Op::kAbs:
    case Op::kNeg:
    case Op::kRamp:
      return {OpTraits::kNumbers};
    case Op::kShiftLeft:
    case Op::kShiftRight:
      return {OpTraits::kIntegers};
    case Op::kLess:
    case Op::kLessOrEqual:
    case Op::kGreater:
      return {.takes = OpTraits::kNumbers, .is_test = true, .jumps = true};
    case Op::kMod:
    case Op::kRemainder:
    case Op::kSign:
    case Op::kReplacesMax:
      return {.takes = OpTraits::kNumbers, .jumps = true};
    case Op::kIsNan:
      return {.takes = OpTraits::kFloats, .is_test = true};
    case Op::kSqrt:
    case Op::kLog:
    case Op::kExp:
    case Op::kSigmoid:
    case Op::kTanh:
    case Op::kErf:
    case Op::kSin:
    case Op::kCos:
      return {OpTraits::kFloats};
    case Op::kFloor:
    case Op::kCeil:
    case Op::kRound:
      return {.takes = OpTraits::kFloats, .jumps = true};
  }
  __builtin_unreachable();
}

}  // namespace fenc
