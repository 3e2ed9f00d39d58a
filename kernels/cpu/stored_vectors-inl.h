// Moves vectors of the type that arithmetic is done in to and from a tensor's elements, which may
// be FP16. Included once for every instruction set.
#if defined(FENC_KERNELS_CPU_STORED_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FENC_KERNELS_CPU_STORED_VECTORS_INL_H
#undef FENC_KERNELS_CPU_STORED_VECTORS_INL_H
#else
#define FENC_KERNELS_CPU_STORED_VECTORS_INL_H
#endif

#include <cstdint>
#include <type_traits>

#include <hwy/highway.h>

#include "kernels/core/half.h"

HWY_BEFORE_NAMESPACE();
namespace fenc::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// The elements as Highway holds them before they are widened: FP16 is its bits.
template <typename T>
using Bits = std::conditional_t<std::is_same_v<T, Half>, uint16_t, T>;

template <typename T, typename D, typename V>
HWY_INLINE hn::Vec<D> Widen(D d, V bits) {
  if constexpr (std::is_same_v<T, Half>) {
    return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), bits));
  } else {
    return bits;
  }
}

template <typename D, typename T>
HWY_INLINE hn::Vec<D> BroadcastStored(D d, const T* element) {
  return Widen<T>(d, hn::Set(hn::Rebind<Bits<T>, D>(), BitCast<Bits<T>>(*element)));
}

template <typename D, typename T>
HWY_INLINE hn::Vec<D> LoadStored(D d, const T* from, int64_t count = hn::MaxLanes(D())) {
  const hn::Rebind<Bits<T>, D> stored;
  const auto* bits = reinterpret_cast<const Bits<T>*>(from);
  const bool whole = count == hn::MaxLanes(d);
  return Widen<T>(d, whole ? hn::LoadU(stored, bits) : hn::LoadN(stored, bits, count));
}

// Stores in halves, quarters and so on, because AMD's masked stores are slow without AVX-512.
template <typename D>
HWY_INLINE void StoreFirst(hn::Vec<D> values, D d, hn::TFromD<D>* to, int64_t count) {
  constexpr int64_t kLanes = hn::MaxLanes(d);
  if (count == kLanes) return hn::StoreU(values, d, to);
  if constexpr (kLanes > 1) {
    const hn::Half<D> half;
    auto rest = hn::LowerHalf(half, values);
    if (count > kLanes / 2) {
      hn::StoreU(rest, half, to);
      rest = hn::UpperHalf(half, values);
      to += kLanes / 2;
      count -= kLanes / 2;
    }
    StoreFirst(rest, half, to, count);
  }
}

// `count` is at least 1.
template <typename D, typename T>
HWY_INLINE void StoreStored(hn::Vec<D> values, D d, T* to, int64_t count) {
  if constexpr (std::is_same_v<T, Half>) {
    const hn::Rebind<uint16_t, D> stored;
    const auto halves = hn::DemoteTo(hn::Rebind<hwy::float16_t, D>(), values);
    StoreFirst(hn::BitCast(stored, halves), stored, reinterpret_cast<uint16_t*>(to), count);
  } else {
    StoreFirst(values, d, to, count);
  }
}

}  // namespace fenc::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
