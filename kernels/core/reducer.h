// How image steps join the values under a window, shared by host and device.
#pragma once

#include <cstdint>
#include <type_traits>

#include "base/host_device.h"

namespace fenc {

enum class Reducer : uint8_t {
  kCopy,  // The window is one element.
  kMax,
  kMean,
  kWeighted,
  kArgMax,
};

// Whether `next` replaces `best` as the maximum. NaN is greatest, and the first of equals stays.
template <typename T>
FENC_HOST_DEVICE bool ReplacesMax(T next, T best) {
  return !(next <= best) && best == best;  // NOLINT(misc-redundant-expression)
}

// What a tap's value adds to its window.
template <Reducer kReducer, typename T>
FENC_HOST_DEVICE T Term(T value, T weight) {
  return kReducer == Reducer::kWeighted ? value * weight : value;
}

template <Reducer kReducer, typename T>
FENC_HOST_DEVICE T Combine(T total, T term) {
  if constexpr (kReducer != Reducer::kMax) {
    return total + term;
  } else {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    if constexpr (std::is_same_v<T, float>) {
      asm("max.NaN.f32 %0, %0, %1;" : "+f"(total) : "f"(term));
      return total;
    }
#endif
    return term > total || term != term ? term : total;  // NOLINT(misc-redundant-expression)
  }
}

}  // namespace fenc
