// Elements of every type as 64-bit words, so that one piece of code can carry them all.
//
// An integer is sign- or zero-extended, FP16 and FP32 are FP32 bits in the low half, BF16 is its
// own 16 bits, and a string is a pointer (see text.h).
#pragma once

#include <cstdint>
#include <type_traits>

#include "base/data_type.h"
#include "base/host_device.h"
#include "kernels/core/half.h"
#include "kernels/core/key.h"

namespace fenc {

using Word = int64_t;

template <typename T>
FENC_HOST_DEVICE Word ToWord(T value) {
  if constexpr (std::is_same_v<T, double>) {
    return BitCast<Word>(value);
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<Word>(value);
  } else {
    return BitCast<uint32_t>(static_cast<float>(value));
  }
}

template <typename T>
FENC_HOST_DEVICE T FromWord(Word word) {
  if constexpr (std::is_same_v<T, double>) {
    return BitCast<double>(word);
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(word);
  } else {
    return static_cast<T>(BitCast<float>(static_cast<uint32_t>(word)));
  }
}

// Calls visit(T{}) with the C++ type that an element is stored as.
template <typename Visit>
FENC_HOST_DEVICE void WithStoredType(DataType type, Visit&& visit) {
  switch (type) {
    case DataType::kBool:
    case DataType::kUint8:
      return visit(uint8_t{});
    case DataType::kInt8:
      return visit(int8_t{});
    case DataType::kInt16:
      return visit(int16_t{});
    case DataType::kUint16:
    case DataType::kBf16:
      return visit(uint16_t{});
    case DataType::kInt32:
      return visit(int32_t{});
    case DataType::kUint32:
      return visit(uint32_t{});
    case DataType::kUint64:
      return visit(uint64_t{});
    case DataType::kFp16:
      return visit(Half{});
    case DataType::kFp32:
      return visit(float{});
    case DataType::kFp64:
      return visit(double{});
    default:
      return visit(int64_t{});
  }
}

FENC_HOST_DEVICE Word LoadWord(DataType type, const void* elements, int64_t index) {
  Word word = 0;
  WithStoredType(type,
                 [&](auto t) { word = ToWord(static_cast<const decltype(t)*>(elements)[index]); });
  return word;
}

FENC_HOST_DEVICE void StoreWord(DataType type, void* elements, int64_t index, Word word) {
  WithStoredType(type, [&](auto t) {
    static_cast<decltype(t)*>(elements)[index] = FromWord<decltype(t)>(word);
  });
}

// The word as it would be after storing it as `type` and loading it again.
FENC_HOST_DEVICE Word Narrow(DataType type, Word word) {
  WithStoredType(type, [&](auto t) { word = ToWord(FromWord<decltype(t)>(word)); });
  return word;
}

// For a numeric lookup type.
FENC_HOST_DEVICE int64_t CanonicalKeyOfWord(DataType type, Word word) {
  if (type == DataType::kFp32) return CanonicalKey(FromWord<float>(word));
  return type == DataType::kFp64 ? CanonicalKey(FromWord<double>(word)) : word;
}

}  // namespace fenc
