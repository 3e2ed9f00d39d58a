// Strings. An element points at a 32-bit length followed by that many bytes, which is the
// protocol's own raw form. Steps can therefore move strings like any other word, but only on the
// host.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

namespace fenc {

using Text = const char*;
inline constexpr int64_t kTextHeaderBytes = sizeof(uint32_t);

inline std::string_view ViewOf(Text text) {
  uint32_t size = 0;
  std::memcpy(&size, text, sizeof(size));
  return {text + kTextHeaderBytes, size};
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

// The numeric key under which a table files a string. It holds within one process only.
int64_t HashText(std::string_view bytes, uint64_t seed);

}  // namespace fenc
