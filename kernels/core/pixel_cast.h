// Pixels to and from the type that arithmetic is done in. A GPU uses its own instructions for FP16,
// which differ from Half's only in the bits of a NaN.
#pragma once

#include <type_traits>

#include "kernels/core/half.h"

namespace fenc {

template <typename T>
FENC_HOST_DEVICE ComputeType<T> FromPixel(T pixel) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, Half>) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(pixel.bits));
    return value;
  }
#endif
  return static_cast<ComputeType<T>>(pixel);
}

template <typename T, typename Real>
FENC_HOST_DEVICE T ToPixel(Real value) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, Half>) {
    Half pixel;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(pixel.bits) : "f"(static_cast<float>(value)));
    return pixel;
  }
#endif
  return static_cast<T>(value);
}

}  // namespace fenc
