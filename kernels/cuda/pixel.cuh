// Addresses of pixels, and pixels to and from FP32, with the GPU's own instructions for FP16.
#pragma once

#include <type_traits>

#include <cuda_fp16.h>

#include "kernels/core/half.h"

namespace fenc::cuda {

// base + count, in global memory, as one instruction. In plain C++ the compiler regroups such sums,
// and spends five instructions on each.
template <typename T>
__device__ __forceinline__ T* Advance(T* base, int32_t count) {
#ifdef __CUDA_ARCH__
  asm("mad.wide.s32 %0, %1, %2, %0;" : "+l"(base) : "r"(count), "n"(sizeof(T)));
  __builtin_assume(__isGlobal(base));
  return base;
#else
  return base + count;
#endif
}

template <typename T>
__device__ __forceinline__ ComputeType<T> LoadPixel(const T* address) {
  if constexpr (std::is_same_v<T, Half>) {
    return __half2float(__ushort_as_half(__ldg(&address->bits)));
  } else {
    return __ldg(address);
  }
}

template <typename T, typename Real>
__device__ __forceinline__ T ToPixel(Real value) {
  if constexpr (std::is_same_v<T, Half>) {
    return BitCast<Half>(__half_as_ushort(__float2half_rn(value)));
  } else {
    return static_cast<T>(value);
  }
}

}  // namespace fenc::cuda
