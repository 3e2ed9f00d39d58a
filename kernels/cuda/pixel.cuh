// Loads of pixels, through the read-only cache.
#pragma once

#include <bit>
#include <tuple>
#include <type_traits>

#include "kernels/core/pack.h"
#include "kernels/core/pixel_cast.h"
#include "kernels/cuda/advance.cuh"

namespace fenc::cuda {

// The address is a multiple of the pack's size.
template <int kWidth, typename T>
__device__ __forceinline__ Pack<T, kWidth> LoadPack(const T* address) {
  constexpr size_t kBytes = sizeof(T) * kWidth;
  using Bits = std::tuple_element_t<std::countr_zero(kBytes),
                                    std::tuple<uint8_t, uint16_t, uint32_t, uint2, uint4>>;
  return BitCast<Pack<T, kWidth>>(__ldg(reinterpret_cast<const Bits*>(address)));
}

template <typename T>
__device__ __forceinline__ ComputeType<T> LoadPixel(const T* address) {
  if constexpr (std::is_same_v<T, Half>) {
    return FromPixel(LoadPack<1>(address).values[0]);
  } else {
    return __ldg(address);
  }
}

}  // namespace fenc::cuda
