// How lookup keys and values of every type become plain 64-bit words.
#pragma once

#include <cstdint>
#include <cstring>

#include "base/data_type.h"
#include "base/host_device.h"

namespace fenc {

// Keys that must match each other give the same word: all NaNs are one key, and so are both zeros.
// Words are sign-extended, so a small key is small whatever its type.
FENC_HOST_DEVICE int64_t CanonicalKey(int16_t key) { return key; }
FENC_HOST_DEVICE int64_t CanonicalKey(int32_t key) { return key; }
FENC_HOST_DEVICE int64_t CanonicalKey(int64_t key) { return key; }

// Works on bits, so that a thread which flushes denormals to zero still tells them apart.
template <typename Bits, typename Float>
FENC_HOST_DEVICE int64_t CanonicalFloatKey(Float key, Bits magnitude_mask, Bits infinity) {
  Bits bits;
  memcpy(&bits, &key, sizeof(bits));
  const Bits magnitude = bits & magnitude_mask;
  if (magnitude > infinity) return magnitude_mask;
  return magnitude == 0 ? 0 : bits;
}
FENC_HOST_DEVICE int64_t CanonicalKey(float key) {
  return CanonicalFloatKey<int32_t>(key, INT32_MAX, 0x7f800000);
}
FENC_HOST_DEVICE int64_t CanonicalKey(double key) {
  return CanonicalFloatKey<int64_t>(key, INT64_MAX, 0x7ff0000000000000);
}

constexpr bool IsLookupType(DataType type) {
  return type == DataType::kInt16 || type == DataType::kInt32 || type == DataType::kInt64 ||
         type == DataType::kFp32 || type == DataType::kFp64 || type == DataType::kBytes;
}

// Calls visit(T{}) with the C++ type of a numeric key.
template <typename Visit>
FENC_HOST_DEVICE void WithKeyType(DataType type, Visit&& visit) {
  switch (type) {
    case DataType::kInt16:
      return visit(int16_t{});
    case DataType::kInt32:
      return visit(int32_t{});
    case DataType::kFp32:
      return visit(float{});
    case DataType::kFp64:
      return visit(double{});
    default:
      return visit(int64_t{});
  }
}

// Values are opaque bits: calls visit(T{}) with the signed integer as wide as `type`.
template <typename Visit>
FENC_HOST_DEVICE void WithValueBits(DataType type, Visit&& visit) {
  switch (type) {
    case DataType::kInt16:
      return visit(int16_t{});
    case DataType::kInt32:
    case DataType::kFp32:
      return visit(int32_t{});
    default:
      return visit(int64_t{});
  }
}

FENC_HOST_DEVICE uint32_t TopOf(uint64_t code) { return static_cast<uint32_t>(code >> 32); }

// A key's 64-bit code (see KeyCoder) as two 32-bit halves. Joining and splitting them is free on
// the GPU, but in a vectorised loop GCC spends more on it than on the arithmetic.
struct SplitCode {
  FENC_HOST_DEVICE SplitCode(uint32_t top_half, uint32_t bottom_half)
      : top(top_half), bottom(bottom_half) {}
  // NOLINTNEXTLINE(google-explicit-constructor): a code and its halves are one value.
  FENC_HOST_DEVICE SplitCode(uint64_t code)
      : top(TopOf(code)), bottom(static_cast<uint32_t>(code)) {}
  FENC_HOST_DEVICE uint64_t joined() const { return uint64_t{top} << 32 | bottom; }

  uint32_t top;
  uint32_t bottom;
};

// A table stores codes, not keys. A code is a seeded one-to-one mix of a canonical key whose top
// half is evenly spread even when the keys are clustered. Only 32-bit multiplies are used, as both
// AVX2 and the GPU lack wider ones.
struct KeyCoder {
  uint32_t low_seed = 0;
  uint32_t high_seed = 0;

  // The low half of the code is zero exactly when the key fits in an int32.
  FENC_HOST_DEVICE uint64_t Code(int64_t key) const { return Split(key).joined(); }

  FENC_HOST_DEVICE SplitCode Split(int64_t key) const {
    const uint64_t biased = static_cast<uint64_t>(key) + 0x80000000U;
    const auto high = static_cast<uint32_t>(biased >> 32);
    return {Spread(static_cast<uint32_t>(biased), high), high};
  }

  FENC_HOST_DEVICE uint32_t Spread(uint32_t low, uint32_t high) const {
    uint32_t x = (high ^ high_seed) * 0x9e3779b1U;
    x = (x ^ x >> 15) * 0x85ebca77U;
    x ^= low ^ low_seed;
    x = (x ^ x >> 16) * 0x21f0aaadU;
    return (x ^ x >> 15) * 0x735a2d97U;
  }
};

// Maps a uniform 32-bit hash onto [0, size) without a division, keeping order.
FENC_HOST_DEVICE uint32_t ScaleTo(uint32_t spread, uint32_t size) {
  return static_cast<uint32_t>(uint64_t{spread} * size >> 32);
}

}  // namespace fenc
