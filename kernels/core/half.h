// IEEE half precision as a storage type: arithmetic happens in float.
#pragma once

#include <cstdint>
#include <cstring>

#include "base/data_type.h"
#include "base/host_device.h"

namespace fenc {

template <typename To, typename From>
FENC_HOST_DEVICE To BitCast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

struct Half {
  Half() = default;

  // Rounds to nearest, ties to even.
  FENC_HOST_DEVICE explicit Half(float value) {
    const uint32_t sign = BitCast<uint32_t>(value) >> 16 & 0x8000;
    const uint32_t magnitude = BitCast<uint32_t>(value) & 0x7fffffff;
    uint32_t rest = 0;
    if (magnitude >= 0x47800000) {  // 65536 and above, or NaN.
      rest = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
    } else if (magnitude < 0x38800000) {
      // Subnormal. Floats near 0.5 have the same spacing, so the addition does the rounding.
      rest = BitCast<uint32_t>(BitCast<float>(magnitude) + 0.5F) - BitCast<uint32_t>(0.5F);
    } else {
      rest = (magnitude - kBiasGap + 0xfff + (magnitude >> 13 & 1)) >> 13;
    }
    bits = static_cast<uint16_t>(sign | rest);
  }

  FENC_HOST_DEVICE explicit operator float() const {
    const uint32_t rest = bits & 0x7fffU;
    uint32_t magnitude = (rest << 13) + (rest >= 0x7c00 ? 2 * kBiasGap : kBiasGap);
    if (rest < 0x400) magnitude = BitCast<uint32_t>(static_cast<float>(rest) * 0x1p-24F);
    return BitCast<float>(magnitude | (bits & 0x8000U) << 16);
  }

  static constexpr uint32_t kBiasGap = (127 - 15) << 23;
  uint16_t bits;
};

// BF16 is the upper half of an FP32. This rounds to nearest, ties to even.
FENC_HOST_DEVICE uint16_t Bf16Bits(float value) {
  const auto bits = BitCast<uint32_t>(value);
  const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
  return static_cast<uint16_t>(is_nan ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

// The type that arithmetic on T is done in.
template <typename T>
struct ComputeTypeOf {
  using Type = T;
};
template <>
struct ComputeTypeOf<Half> {
  using Type = float;
};
template <typename T>
using ComputeType = typename ComputeTypeOf<T>::Type;

// Calls visit(T{}) with the C++ type of a floating-point element.
template <typename Visit>
void WithFloatType(DataType type, Visit&& visit) {
  if (type == DataType::kFp16) return visit(Half{});
  return type == DataType::kFp64 ? visit(double{}) : visit(float{});
}

}  // namespace fenc
