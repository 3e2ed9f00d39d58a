// Strings. An element points at a 32-bit length followed by that many bytes, which is the
// protocol's own raw form. Steps can therefore move strings like any other word, but only on the
// host.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

namespace fenc {

using Text = const char*;
inline constexpr int64_t kTextHeaderBytes = sizeof(uint32_t);
inline constexpr char kEmptyText[kTextHeaderBytes] = {};

inline std::string_view ViewOf(Text text) {
  uint32_t size = 0;
  std::memcpy(&size, text, sizeof(size));
  return {text + kTextHeaderBytes, size};
}

// With their headers.
inline int64_t BytesOfTexts(std::span<const Text> texts) {
  int64_t bytes = 0;
  for (const Text text : texts) bytes += kTextHeaderBytes + std::ssize(ViewOf(text));
  return bytes;
}

inline Text TextOfWord(int64_t word) {
  return reinterpret_cast<Text>(word);  // NOLINT(performance-no-int-to-ptr)
}

// Returns the end of what it wrote.
inline char* WriteText(std::string_view bytes, char* to) {
  const auto size = static_cast<uint32_t>(bytes.size());
  std::memcpy(to, &size, sizeof(size));
  return to + kTextHeaderBytes + bytes.copy(to + kTextHeaderBytes, size);
}

// A string of up to eight bytes is a numeric key as it stands, padded with zeros. One that ends in
// a zero byte would be ambiguous, and has no packed form.
inline constexpr int64_t kNotPackable = -1;  // Nor have the eight bytes that this would stand for.

inline int64_t PackText(Text text) {
  const size_t size = ViewOf(text).size();
  if (size > sizeof(int64_t)) return kNotPackable;
  if (size == 0) return 0;
  // Both reads end with the string, and take in some of its header if it is short.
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
