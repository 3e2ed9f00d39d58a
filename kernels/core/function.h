// The pointwise functions, on words. No input traps, and both devices give the same result.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

#include "kernels/core/op.h"
#include "kernels/core/reducer.h"
#include "kernels/core/text_ref.h"
#include "kernels/core/word.h"

namespace fenc {

struct Function {
  Op op = Op::kCopy;
  DataType operand = DataType::kFp32;  // For Where, that of its two choices.
  DataType result = DataType::kFp32;
};

namespace internal {

// Integers wrap, which C++ promises only of unsigned ones.
template <typename T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

template <typename T>
FENC_HOST_DEVICE bool IsNan(T x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

template <typename T>
FENC_HOST_DEVICE T Divide(T x, T y) {
  if constexpr (std::is_integral_v<T>) {
    if (y == 0) return 0;
    if (std::is_signed_v<T> && y == static_cast<T>(-1)) return 0 - static_cast<uint64_t>(x);
  }
  return x / y;
}

template <typename T>
FENC_HOST_DEVICE T Magnitude(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::fabs(x);
  } else {
    return x > 0 ? x : static_cast<T>(0 - static_cast<uint64_t>(x));
  }
}

// The functions of the maths library. FP32 goes through FP64 too, as the two devices' float
// versions differ in the last bit.
FENC_OUT_OF_LINE double Elementary(Op op, double x, double y) {
  if (op == Op::kLog) return std::log(x);
  if (op == Op::kExp) return std::exp(x);
  if (op == Op::kSigmoid) return 1 / (1 + std::exp(-x));
  if (op == Op::kPow) return std::pow(x, y);
  if (op == Op::kRemainder) return std::fmod(x, y);
  if (op == Op::kTanh) return std::tanh(x);
  if (op == Op::kErf) return std::erf(x);
  if (op == Op::kSin) return std::sin(x);
  return op == Op::kCos ? std::cos(x) : std::numeric_limits<double>::quiet_NaN();
}

template <typename T>
FENC_HOST_DEVICE T Remainder(T x, T y) {
  if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(Elementary(Op::kRemainder, x, y));
  } else {
    return y == 0 || (std::is_signed_v<T> && y == static_cast<T>(-1)) ? 0 : x % y;
  }
}

template <typename T>
FENC_HOST_DEVICE T Modulo(T x, T y) {
  const T remainder = Remainder(x, y);
  return remainder != 0 && (remainder > 0) != (y > 0) ? remainder + y : remainder;
}

// For integers, a negative power is a fraction, and so 0, unless the base is 1 or -1.
template <typename T>
FENC_HOST_DEVICE T Power(T x, T y) {
  if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(Elementary(Op::kPow, x, y));
  } else {
    if (std::cmp_less(y, 0) && Magnitude(x) != 1) return 0;
    uint64_t result = 1;
    FENC_NO_UNROLL
    for (uint64_t base = x, bits = y; bits != 0; bits /= 2, base *= base)
      result *= bits % 2 != 0 ? base : 1;
    return static_cast<T>(result);
  }
}

// A float saturates, and NaN gives 0.
template <typename To>
FENC_HOST_DEVICE Word Truncate(double x) {
  using Limits = std::numeric_limits<To>;
  if (x >= static_cast<double>(Limits::max())) return ToWord(Limits::max());
  if (x <= static_cast<double>(Limits::min())) return ToWord(Limits::min());
  return IsNan(x) ? 0 : ToWord(static_cast<To>(x));
}

#define FENC_VISIT(result)                                                               \
  visit([=]([[maybe_unused]] Word a, [[maybe_unused]] Word b, [[maybe_unused]] Word c) { \
    [[maybe_unused]] const T x = FromWord<T>(a);                                         \
    [[maybe_unused]] const T y = FromWord<T>(b);                                         \
    return ToWord(result);                                                               \
  })

template <typename T, typename Visit>
FENC_HOST_DEVICE void WithCast(DataType to, Visit& visit) {
  if (to == DataType::kBool) return FENC_VISIT(x != 0);
  if (to == DataType::kFp64) return FENC_VISIT(static_cast<double>(x));
  if (to == DataType::kFp32 || to == DataType::kFp16) return FENC_VISIT(static_cast<float>(x));
  if (to == DataType::kBf16) return FENC_VISIT(Bf16Bits(static_cast<float>(x)));
  if constexpr (std::is_integral_v<T>) {
    return FENC_VISIT(x);
  } else {
    if (to == DataType::kInt64) return FENC_VISIT(Truncate<int64_t>(x));
    if (to == DataType::kUint64) return FENC_VISIT(Truncate<uint64_t>(x));
    Word least = 0;
    Word most = 0;
    WithStoredType(to, [&](auto t) {
      if constexpr (std::is_integral_v<decltype(t)>) {
        least = ToWord(std::numeric_limits<decltype(t)>::min());
        most = ToWord(std::numeric_limits<decltype(t)>::max());
      }
    });
    return FENC_VISIT(std::min(std::max(Truncate<int64_t>(x), least), most));
  }
}

// For a function that the planner allows only on floats.
#define FENC_VISIT_FLOAT(result) \
  if constexpr (std::is_floating_point_v<T>) FENC_VISIT(result)

// A shift by 64 or more, or by a negative amount, moves every bit out. The last five cases are the
// same for every type, and WithAnyFunction has dealt with them.
template <typename T, typename Visit>
FENC_HOST_DEVICE void WithArithmetic(Function function, Visit& visit) {
  using W = Wrapping<T>;
  switch (function.op) {
    case Op::kCast:
      return WithCast<T>(function.result, visit);
    case Op::kAdd:
      return FENC_VISIT(static_cast<W>(x) + static_cast<W>(y));
    case Op::kSub:
      return FENC_VISIT(static_cast<W>(x) - static_cast<W>(y));
    case Op::kMul:
      return FENC_VISIT(static_cast<W>(x) * static_cast<W>(y));
    case Op::kDiv:
      return FENC_VISIT(Divide(x, y));
    case Op::kMod:
      return FENC_VISIT(Modulo(x, y));
    case Op::kRemainder:
      return FENC_VISIT(Remainder(x, y));
    case Op::kPow:
      return FENC_VISIT(Power(x, y));
    case Op::kShiftLeft:
      if constexpr (std::is_integral_v<T>)
        FENC_VISIT(static_cast<W>(y) < 64 ? static_cast<W>(x) << y : 0);
      return;
    case Op::kShiftRight:
      if constexpr (std::is_integral_v<T>)
        FENC_VISIT(static_cast<W>(y) < 64 ? x >> y : x >> 63 >> 1);
      return;
    case Op::kMin:
      return FENC_VISIT(y < x || IsNan(y) ? y : x);
    case Op::kMax:
      return FENC_VISIT(y > x || IsNan(y) ? y : x);
    case Op::kAbs:
      return FENC_VISIT(Magnitude(x));
    case Op::kNeg:
      return FENC_VISIT(static_cast<W>(x) * static_cast<W>(-1));
    case Op::kSign:
      return FENC_VISIT(x == 0 || IsNan(x) ? x : static_cast<T>(x > 0 ? 1 : -1));
    case Op::kLessOrEqual:
      return FENC_VISIT(x <= y);
    case Op::kLess:
      return FENC_VISIT(x < y);
    case Op::kGreater:
      return FENC_VISIT(x > y);
    case Op::kEqual:
      return FENC_VISIT(x == y);
    case Op::kReplacesMax:
      return FENC_VISIT(ReplacesMax(x, y));
    case Op::kRamp:
      return FENC_VISIT(static_cast<W>(x) + static_cast<W>(c) * static_cast<W>(y));
    case Op::kIsNan:
      FENC_VISIT_FLOAT(IsNan(x));
      return;
    case Op::kSqrt:
      FENC_VISIT_FLOAT(std::sqrt(x));
      return;
    case Op::kLog:
    case Op::kExp:
    case Op::kSigmoid:
    case Op::kTanh:
    case Op::kErf:
    case Op::kSin:
    case Op::kCos:
      FENC_VISIT_FLOAT(static_cast<T>(Elementary(function.op, x, 0)));
      return;
    case Op::kFloor:
      FENC_VISIT_FLOAT(std::floor(x));
      return;
    case Op::kCeil:
      FENC_VISIT_FLOAT(std::ceil(x));
      return;
    case Op::kRound:
      FENC_VISIT_FLOAT(std::rint(x));
      return;
    case Op::kCopy:
    case Op::kWhere:
    case Op::kNot:
    case Op::kAnd:
    case Op::kOr:
      return;
  }
}

template <typename Visit>
FENC_HOST_DEVICE void WithAnyFunction(Function function, Visit& visit) {
  using T = Word;
  if (function.op == Op::kCopy) return FENC_VISIT(a);
  if (function.op == Op::kWhere) return FENC_VISIT(a != 0 ? b : c);
  if (function.op == Op::kNot) return FENC_VISIT(a == 0);
  if (function.op == Op::kAnd) return FENC_VISIT(a != 0 && b != 0);
  if (function.op == Op::kOr) return FENC_VISIT(a != 0 || b != 0);
  switch (function.operand) {
    case DataType::kFp16:
    case DataType::kFp32:
      return WithArithmetic<float>(function, visit);
    case DataType::kFp64:
      return WithArithmetic<double>(function, visit);
    case DataType::kUint64:
      return WithArithmetic<uint64_t>(function, visit);
#ifndef __CUDACC__
    case DataType::kBytes:
      return FENC_VISIT(ViewOf(TextOfWord(a)) == ViewOf(TextOfWord(b)));
#endif
    default:
      return WithArithmetic<int64_t>(function, visit);
  }
}

#undef FENC_VISIT_FLOAT
#undef FENC_VISIT

}  // namespace internal

// Calls visit(f), where f(a, b, c) is the function on words. The choice is made once, outside the
// caller's loop. Arithmetic is 64-bit or FP32, so a result of a narrower type is right only once it
// has been stored as that type.
template <typename Visit>
FENC_HOST_DEVICE void WithFunction(Function function, Visit&& visit) {
  internal::WithAnyFunction(function, visit);
}

FENC_HOST_DEVICE Word Apply(Function function, Word a, Word b = 0, Word c = 0) {
  Word result = 0;
  WithFunction(function, [&](auto f) { result = f(a, b, c); });
  return result;
}

}  // namespace fenc
