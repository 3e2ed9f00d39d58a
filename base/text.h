// Strings. In the inference protocol, a tensor of them is each one's 32-bit length and then its
// bytes, one after another. The engine refers to a string by a pointer to that length, so steps can
// move strings like any other 64-bit element, but only on the host.
#pragma once

#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

#include <absl/status/statusor.h>

#include "base/host_buffer.h"
#include "base/tensor_type.h"

namespace fenc {

using Text = const char*;
inline constexpr int64_t kTextHeaderBytes = sizeof(uint32_t);
inline constexpr char kEmptyText[kTextHeaderBytes] = {};

inline std::string_view ViewOf(Text text) {
  uint32_t size = 0;
  std::memcpy(&size, text, sizeof(size));
  return {text + kTextHeaderBytes, size};
}

// With their lengths.
inline int64_t BytesOfTexts(std::span<const Text> texts) {
  int64_t bytes = 0;
  for (const Text text : texts) bytes += kTextHeaderBytes + std::ssize(ViewOf(text));
  return bytes;
}

// Returns the end of what it wrote.
inline char* WriteText(std::string_view bytes, char* to) {
  const auto size = static_cast<uint32_t>(bytes.size());
  std::memcpy(to, &size, sizeof(size));
  return to + kTextHeaderBytes + bytes.copy(to + kTextHeaderBytes, size);
}

// Fails unless `raw` is exactly the strings of `type`, whose size must have been checked.
absl::Status CheckTexts(std::string_view raw, const TensorType& type);

// From the protocol's layout to the engine's: a Text for each element, which points into `raw`.
// It fails as CheckTexts does.
absl::StatusOr<HostBuffer> IndexTexts(std::string_view raw, const TensorType& type);

// The same into `texts`, which has room for each element.
absl::Status IndexTexts(std::string_view raw, const TensorType& type, Text* texts);

// From the engine's layout to the protocol's. `bytes` is what BytesOfTexts gives.
absl::StatusOr<HostBuffer> JoinTexts(std::span<const Text> texts, int64_t bytes);

// A Text for each string, in a buffer that also owns a copy of their bytes.
HostBuffer CopyTexts(std::span<const std::string_view> strings);

}  // namespace fenc
