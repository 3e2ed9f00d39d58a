// Turns strings into the numeric keys under which tables file them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>

#include "base/text.h"

namespace fenc {

inline Text TextOfWord(int64_t word) {
  return reinterpret_cast<Text>(word);  // NOLINT(performance-no-int-to-ptr)
}

// A string of up to eight bytes packs into a numeric key: its bytes, padded with zeros. A longer
// one has no packed form, nor has one that ends in a zero byte, which would look like padding.
// Eight 0xff bytes pack to -1, so that string counts as not packable too.
inline constexpr int64_t kNotPackable = -1;  // PackText's result for a string with no packed form.

inline int64_t PackText(Text text) {
  const size_t size = ViewOf(text).size();
  if (size > sizeof(int64_t)) return kNotPackable;
  if (size == 0) return 0;
  // Two 4-byte reads cover the string and never pass its end. If it is under four bytes, they
  // include part of the length header before it.
  uint32_t low = 0;
  uint32_t high = 0;
  std::memcpy(&low, text + std::min<size_t>(size, 4), sizeof(low));
  std::memcpy(&high, text + size, sizeof(high));
  if (high >> 24 == 0) return kNotPackable;
  if (size <= 4) return high >> (32 - 8 * size);
  return static_cast<int64_t>(low | uint64_t{high} << (8 * size - 32));
}

// Gives each string the numeric key under which a table files it, in this process only.
void HashTexts(std::span<const Text> texts, uint64_t seed, int64_t* hashes);

}  // namespace fenc
