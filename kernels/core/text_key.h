// How a table files a string: under a numeric key, and, unless that key is the string itself, in a
// record that lookups compare it with.
#pragma once

#include <cstdint>

#include "kernels/core/text_ref.h"

namespace fenc {

// A string of up to eight bytes packs into a numeric key: its bytes, padded with zeros. A longer
// one has no packed form, nor has one that ends in a zero byte, which would look like padding.
// Eight 0xff bytes pack to -1, so that string counts as not packable too.
inline constexpr int64_t kNotPackable = -1;  // PackText's result for a string with no packed form.

FENC_HOST_DEVICE int64_t PackText(TextRef text) {
  if (text.size > sizeof(int64_t)) return kNotPackable;
  if (text.size == 0) return 0;
  const uint64_t bytes = text.Chunk(0);
  return bytes >> 8 * (text.size - 1) != 0 ? static_cast<int64_t>(bytes) : kNotPackable;
}

// Sixteen bytes of a string, padded with zeros.
struct alignas(16) TextBlock {
  static constexpr uint32_t kBytes = 16;

  static FENC_HOST_DEVICE TextBlock Of(TextRef text, uint64_t at) {
    return {text.Chunk(at), text.Chunk(at + 8)};
  }
  FENC_HOST_DEVICE bool Equals(TextBlock other) const {
    return ((low ^ other.low) | (high ^ other.high)) == 0;
  }

  uint64_t low;
  uint64_t high;
};

// The two halves of a 128-bit product, folded together.
FENC_HOST_DEVICE uint64_t FoldedProduct(uint64_t a, uint64_t b) {
#ifdef __CUDA_ARCH__
  return a * b ^ __umul64hi(a, b);
#else
  const __uint128_t product = __uint128_t{a} * b;
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
#endif
}

// The numeric key of a string that is not packed. `first` is its first block. Both factors of each
// product depend on the seed, so no one who lacks that can make strings collide.
FENC_HOST_DEVICE int64_t HashText(TextRef text, TextBlock first, uint64_t seed) {
  const uint64_t second_seed = (seed << 32 | seed >> 32) * 0x9e3779b97f4a7c15U;
  uint64_t state = FoldedProduct(first.low ^ seed, first.high ^ second_seed);
  FENC_NO_UNROLL
  for (uint64_t at = TextBlock::kBytes; at < text.size; at += TextBlock::kBytes) {
    const TextBlock block = TextBlock::Of(text, at);
    state = FoldedProduct(block.low ^ seed, block.high ^ state);
  }
  return static_cast<int64_t>(state ^ text.size);
}

// A table's arena is a series of these, each followed by its key's blocks, of which there is at
// least one. With a key of up to 16 bytes, a record is one of the GPU's sectors.
struct alignas(16) TextRecord {
  static FENC_HOST_DEVICE int64_t BytesFor(uint32_t key_bytes) {
    const int64_t blocks = key_bytes == 0 ? 1 : (key_bytes - 1) / TextBlock::kBytes + 1;
    return (1 + blocks) * TextBlock::kBytes;
  }

  // Overwrites `found` if the record's key is `text`, whose first block is `first`.
  FENC_HOST_DEVICE bool Read(TextRef text, TextBlock first, int64_t& found) const {
    const auto* blocks = reinterpret_cast<const TextBlock*>(this + 1);
    const TextRecord header = *this;
    bool same = blocks[0].Equals(first);
    same &= header.key_bytes == text.size;
    FENC_NO_UNROLL
    for (uint64_t at = TextBlock::kBytes; same && at < text.size; at += TextBlock::kBytes)
      same = blocks[at / TextBlock::kBytes].Equals(TextBlock::Of(text, at));
    if (same) found = header.value;
    return same;
  }

  int64_t value;
  uint64_t key_bytes;
};

}  // namespace fenc
