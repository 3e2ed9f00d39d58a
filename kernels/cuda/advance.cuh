// Address arithmetic for global memory.
#pragma once

#include <cstdint>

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

// The same for an array that may have more than 2^31 elements.
template <typename T>
__device__ __forceinline__ T* ElementAt(T* array, uint32_t place) {
#ifdef __CUDA_ARCH__
  asm("mad.wide.u32 %0, %1, %2, %0;" : "+l"(array) : "r"(place), "n"(sizeof(T)));
  __builtin_assume(__isGlobal(array));
  return array;
#else
  return array + place;
#endif
}

}  // namespace fenc::cuda
