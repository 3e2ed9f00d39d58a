// A string's bytes, and how a step finds them on each device.
//
// On the host, a tensor of strings is a pointer for each (see base/text.h). On the GPU it is a
// TextTensor, which has Arrow's offsets and bytes. Steps there read text, but never make any.
#pragma once

#include <cstdint>
#include <cstring>

#include "base/host_device.h"
#include "base/text.h"
#include "kernels/core/step_status.h"

namespace fenc {

struct TextRef {
  // The eight bytes from `at` on, as a little-endian number. Those past the end are zeros.
  FENC_HOST_DEVICE uint64_t Chunk(uint32_t at) const {
    if (at >= size) return 0;
    const uint32_t count = size - at;
    const char* const start = data + at;
#ifdef __CUDA_ARCH__
    // A GPU reads only aligned words. Each of these holds one of the string's bytes.
    const uint32_t skipped = reinterpret_cast<uintptr_t>(start) % 8;
    const auto* words = reinterpret_cast<const uint64_t*>(start - skipped);
    uint64_t chunk = words[0] >> 8 * skipped;
    if (skipped > 0 && count > 8 - skipped) chunk |= words[1] << (64 - 8 * skipped);
    return count >= 8 ? chunk : chunk & ((uint64_t{1} << 8 * count) - 1);
#else
    if (count >= 8) return Read<uint64_t>(start);
    // Reads that overlap cover the rest, and never pass its end.
    if (count >= 4)
      return Read<uint32_t>(start) | Read<uint32_t>(start + count - 4) << 8 * (count - 4);
    return Read<uint8_t>(start) | Read<uint8_t>(start + count / 2) << 8 * (count / 2) |
           Read<uint8_t>(start + count - 1) << 8 * (count - 1);
#endif
  }

  template <typename T>
  static FENC_HOST_DEVICE uint64_t Read(const char* bytes) {
    T value;
    memcpy(&value, bytes, sizeof(value));
    return value;
  }

  const char* data = nullptr;
  uint32_t size = 0;
};

FENC_HOST_DEVICE bool SameText(TextRef a, TextRef b) {
  bool same = a.size == b.size;
  FENC_NO_UNROLL
  for (uint64_t at = 0; same && at < a.size; at += 8) same = a.Chunk(at) == b.Chunk(at);
  return same;
}

inline Text TextOfWord(int64_t word) {
  return reinterpret_cast<Text>(word);  // NOLINT(performance-no-int-to-ptr)
}

inline TextRef RefOf(Text text) {
  const std::string_view bytes = ViewOf(text);
  return {bytes.data(), static_cast<uint32_t>(bytes.size())};
}

// Names one string among several tensors: the tensor's number, and the string's position there.
// That is what a string is in a GPU's registers, and in its reports.
struct TextPlace {
  static constexpr int kPositionBits = 48;

  static FENC_HOST_DEVICE TextPlace Of(int64_t word) {
    return {static_cast<int>(word >> kPositionBits), word & ((int64_t{1} << kPositionBits) - 1)};
  }
  FENC_HOST_DEVICE int64_t word() const { return int64_t{tensor} << kPositionBits | position; }

  int tensor = 0;
  int64_t position = 0;
};

// All that it points to is on the GPU.
struct TextTensor {
  // The offsets may be the caller's own, which no one has checked. Bad ones give an empty string.
  FENC_HOST_DEVICE TextRef operator[](int64_t position) const {
    const uint32_t begin = offsets[position] - first_offset;
    const uint32_t end = offsets[position + 1] - first_offset;
    if (begin <= end && end <= size) return {bytes + begin, end - begin};
    status->Fail(TextPlace{number, position}.word(), 0);
    return {};
  }

  const uint32_t* offsets = nullptr;
  const char* bytes = nullptr;  // Where `first_offset` points.
  uint32_t first_offset = 0;
  uint32_t size = 0;
  StepStatus* status = nullptr;
  int number = 0;  // Among the call's tensors of text.
};

// `tensor` is a step's input of text, on the device that is running.
FENC_HOST_DEVICE TextRef LoadText(const void* tensor, int64_t position) {
#ifdef __CUDA_ARCH__
  return (*static_cast<const TextTensor*>(tensor))[position];
#else
  return RefOf(static_cast<const Text*>(tensor)[position]);
#endif
}

}  // namespace fenc
