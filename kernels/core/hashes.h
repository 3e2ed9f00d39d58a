// FarmHash's Fingerprint64 (Geoff Pike) and MurmurHash3 (Austin Appleby), for both devices. Models
// were trained on these very bits, so no constant or rotation here is free to change.
#pragma once

#include <cstdint>

#include "kernels/core/hash_step.h"
#include "kernels/core/text_ref.h"
#include "kernels/core/word.h"

namespace fenc {

// It has a formula for each of several ranges of length. Each reads the text from both ends.
class Fingerprint64 {
 public:
  static FENC_HOST_DEVICE uint64_t Of(TextRef text) {
    const Fingerprint64 hash(text);
    if (text.size < 8) return hash.Under8();
    if (text.size <= 16) return hash.UpTo16();
    return text.size <= 64 ? hash.UpTo64() : hash.OfBlocks();
  }

 private:
  static constexpr uint64_t kPrime0 = 0xc3a5c85c97cb3127;
  static constexpr uint64_t kPrime1 = 0xb492b66fbe98f273;
  static constexpr uint64_t kPrime2 = 0x9ae16a3b2f90404f;

  struct Pair {
    uint64_t first = 0;
    uint64_t second = 0;
  };

  FENC_HOST_DEVICE explicit Fingerprint64(TextRef text)
      : text_(text), factor_(kPrime2 + uint64_t{text.size} * 2) {}

  static FENC_HOST_DEVICE uint64_t Right(uint64_t x, int bits) {
    return x >> bits | x << (64 - bits);
  }
  static FENC_HOST_DEVICE uint64_t Stir(uint64_t x) { return x ^ x >> 47; }
  static FENC_HOST_DEVICE uint64_t Join(Pair pair, uint64_t factor) {
    return Stir((pair.second ^ Stir((pair.first ^ pair.second) * factor)) * factor) * factor;
  }
  FENC_HOST_DEVICE uint64_t FromEnd(uint32_t bytes) const {
    return text_.Chunk(text_.size - bytes);
  }

  FENC_HOST_DEVICE uint64_t Under8() const {
    const uint64_t bytes = text_.Chunk(0);
    const uint32_t size = text_.size;
    if (size == 0) return kPrime2;
    if (size >= 4) return Join({size + (bytes & 0xffffffff) * 8, bytes >> 8 * (size - 4)}, factor_);
    const uint64_t first_and_middle = (bytes & 0xff) | (bytes >> 8 * (size / 2) & 0xff) << 8;
    const uint64_t last = bytes >> 8 * (size - 1);
    return Stir(first_and_middle * kPrime2 ^ (size + last * 4) * kPrime0) * kPrime2;
  }

  FENC_HOST_DEVICE uint64_t UpTo16() const {
    const uint64_t head = text_.Chunk(0) + kPrime2;
    const uint64_t tail = FromEnd(8);
    return Join({Right(tail, 37) * factor_ + head, (Right(head, 25) + tail) * factor_}, factor_);
  }

  static FENC_HOST_DEVICE Pair Mix(Pair head, Pair tail, uint64_t addend) {
    return {Right(head.first + head.second, 43) + Right(tail.first, 30) + tail.second,
            head.first + Right(head.second + addend, 18) + tail.first};
  }

  FENC_HOST_DEVICE uint64_t UpTo64() const {
    const bool is_short = text_.size <= 32;
    const Pair head{text_.Chunk(0) * (is_short ? kPrime1 : kPrime2), text_.Chunk(8)};
    const Pair outer = Mix(head, {FromEnd(8) * factor_, FromEnd(16) * kPrime2}, kPrime2);
    const uint64_t of_outer = Join(outer, factor_);
    if (is_short) return of_outer;
    const Pair tail{(outer.first + FromEnd(32)) * factor_, (of_outer + FromEnd(24)) * factor_};
    return Join(Mix({text_.Chunk(16) * factor_, text_.Chunk(24)}, tail, head.first), factor_);
  }

  // Takes in the 32 bytes from `at` on.
  FENC_HOST_DEVICE Pair Absorb(uint32_t at, Pair seeds) const {
    const uint64_t start = seeds.first + text_.Chunk(at);
    const uint64_t sum = start + text_.Chunk(at + 8) + text_.Chunk(at + 16);
    const uint64_t last = text_.Chunk(at + 24);
    return {sum + last, Right(seeds.second + start + last, 21) + Right(sum, 44) + start};
  }

  // In blocks of 64 bytes. The last ends where the text does, and so may overlap the one before it.
  FENC_HOST_DEVICE uint64_t OfBlocks() const {
    constexpr uint64_t kSeed = 81;
    uint64_t x = kSeed * kPrime2 + text_.Chunk(0);
    uint64_t y = kSeed * kPrime1 + 113;
    uint64_t z = Stir(y * kPrime2 + 113) * kPrime2;
    Pair front;
    Pair back;
    uint64_t factor = kPrime1;
    uint64_t weight = 1;
    FENC_NO_UNROLL
    for (uint64_t next = 0; next < text_.size; next += 64) {
      auto at = static_cast<uint32_t>(next);
      if (text_.size - at <= 64) {
        at = text_.size - 64;
        factor += (z & 0xff) * 2;
        weight = 9;
        back.first += (text_.size - 1) % 64;
        front.first += back.first;
        back.first += front.first;
      }
      const uint64_t next_z =
          Right(x + y + front.first + text_.Chunk(at + 8), 37) * factor ^ back.second * weight;
      y = Right(y + front.second + text_.Chunk(at + 48), 42) * factor + front.first * weight +
          text_.Chunk(at + 40);
      x = Right(z + back.first, 33) * factor;
      z = next_z;
      front = Absorb(at, {front.second * factor, z + back.first});
      back = Absorb(at + 32, {x + back.second, y + text_.Chunk(at + 16)});
    }
    return Join({Join({front.first, back.first}, factor) + Stir(y) * kPrime0 + z,
                 Join({front.second, back.second}, factor) + x},
                factor);
  }

  TextRef text_;
  uint64_t factor_;
};

FENC_HOST_DEVICE uint32_t Murmur3(TextRef text, uint32_t seed) {
  const auto left = [](uint32_t x, int bits) { return x << bits | x >> (32 - bits); };
  uint32_t hash = seed;
  FENC_NO_UNROLL
  for (uint64_t at = 0; at < text.size; at += 4) {
    hash ^= left(static_cast<uint32_t>(text.Chunk(at)) * 0xcc9e2d51U, 15) * 0x1b873593U;
    if (text.size - at >= 4) hash = left(hash, 13) * 5 + 0xe6546b64U;
  }
  hash ^= text.size;
  hash = (hash ^ hash >> 16) * 0x85ebca6bU;
  hash = (hash ^ hash >> 13) * 0xc2b2ae35U;
  return hash ^ hash >> 16;
}

FENC_OUT_OF_LINE Word HashOf(HashFunction function, TextRef text) {
  if (function.algorithm == HashFunction::Algorithm::kFingerprint64)
    return ToWord(Fingerprint64::Of(text) % function.parameter);
  const uint32_t hash = Murmur3(text, static_cast<uint32_t>(function.parameter));
  return function.result == DataType::kInt32 ? ToWord(static_cast<int32_t>(hash)) : ToWord(hash);
}

FENC_HOST_DEVICE Word HashOf(HashFunction function, Word number) {
  constexpr uint32_t kRoom = 24;
  uint64_t words[kRoom / 8] = {static_cast<uint64_t>(number)};
  char* const bytes = reinterpret_cast<char*>(words);
  if (!function.of_digits) {
    const DataType type = function.operand;
    const bool is_narrow =
        type == DataType::kInt32 || type == DataType::kUint32 || type == DataType::kFp32;
    return HashOf(function, TextRef{bytes, is_narrow ? 4U : 8U});
  }
  const bool is_negative = number < 0 && function.operand != DataType::kUint64;
  uint64_t rest = is_negative ? 0 - words[0] : words[0];
  uint32_t first = kRoom;
  FENC_NO_UNROLL
  for (; rest > 0 || first == kRoom; rest /= 10)
    bytes[--first] = static_cast<char>('0' + rest % 10);
  if (is_negative) bytes[--first] = '-';
  return HashOf(function, TextRef{bytes + first, kRoom - first});
}

FENC_HOST_DEVICE void HashElement(HashFunction function, const void* input, int64_t element,
                                  void* output) {
  StoreWord(function.result, output, element,
            function.operand == DataType::kBytes
                ? HashOf(function, LoadText(input, element))
                : HashOf(function, LoadWord(function.operand, input, element)));
}

}  // namespace fenc
