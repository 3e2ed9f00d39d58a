// Neighbouring elements that a GPU reads or writes with one instruction.
#pragma once

#include <cstdint>

#include "base/host_device.h"

namespace fenc {

template <typename T, int kWidth>
struct alignas(sizeof(T) * kWidth) Pack {
  static bool Aligns(const void* address) {
    return reinterpret_cast<uintptr_t>(address) % sizeof(Pack) == 0;
  }
  static FENC_HOST_DEVICE Pack& At(T* first) { return *reinterpret_cast<Pack*>(first); }
  static FENC_HOST_DEVICE const Pack& At(const T* first) {
    return *reinterpret_cast<const Pack*>(first);
  }

  T values[kWidth];
};

}  // namespace fenc
