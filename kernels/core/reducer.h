// The arithmetic of pooling, shared by host and device.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "kernels/core/dtype.h"
#include "kernels/core/half.h"
#include "kernels/core/host_device.h"

namespace fenc {

enum class Reducer : uint8_t { kMax, kMean };

template <typename T>
struct MaxOf {
  using Element = T;
  using Total = ComputeType<T>;

  static FENC_HOST_DEVICE Total Start() {
    using Limits = std::numeric_limits<Total>;
    return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  }
  static FENC_HOST_DEVICE Total Read(T element) { return static_cast<Total>(element); }
  // NaN wins, and the first of equals stays.
  static FENC_HOST_DEVICE bool Beats(Total next, Total best) {
    return !(next <= best) && best == best;  // NOLINT(misc-redundant-expression)
  }
  static FENC_HOST_DEVICE Total Join(Total total, Total next) {
    return Beats(next, total) ? next : total;
  }
  static FENC_HOST_DEVICE T Finish(Total total, double /*count*/) { return static_cast<T>(total); }
};

template <typename T, typename Sum>
struct MeanOf {
  using Element = T;
  using Total = Sum;

  static FENC_HOST_DEVICE Total Start() { return 0; }
  static FENC_HOST_DEVICE Total Read(T element) { return static_cast<ComputeType<T>>(element); }
  static FENC_HOST_DEVICE Total Join(Total total, Total next) { return total + next; }
  template <typename Count>
  static FENC_HOST_DEVICE T Finish(Total total, Count count) {
    return static_cast<T>(static_cast<ComputeType<T>>(total / static_cast<Total>(count)));
  }
};

// Calls visit(MaxOf<T>{}) or visit(MeanOf<T, ...>{}). A mean adds in `Sum`, or in T if that is
// wider. Only the maximum exists for 8-bit integers.
template <typename Sum, typename Visit>
void WithReducer(Reducer reducer, DType type, Visit&& visit) {
  const auto with = [&]<typename T>(T) {
    if (reducer == Reducer::kMax) return visit(MaxOf<T>{});
    return visit(MeanOf<T, std::common_type_t<ComputeType<T>, Sum>>{});
  };
  switch (type) {
    case DType::kInt8:
      return visit(MaxOf<int8_t>{});
    case DType::kUint8:
      return visit(MaxOf<uint8_t>{});
    case DType::kFloat16:
      return with(Half{});
    case DType::kFloat64:
      return with(double{});
    default:
      return with(float{});
  }
}

}  // namespace fenc
