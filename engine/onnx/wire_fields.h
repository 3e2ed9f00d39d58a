// Walks the fields of a protobuf message as they lie in a file, allocating nothing.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>

namespace fenc::wire {

using Bytes = std::span<const uint8_t>;

enum Type : uint8_t { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

constexpr uint64_t Tag(int number, Type type = kDelimited) { return uint64_t{8} * number + type; }

struct Field {
  uint64_t tag = 0;
  uint64_t integer = 0;  // Of a varint.
  Bytes payload;         // Of any other type.
  Bytes whole;           // From the tag on.
};

// Joins the low seven bits of each of a word's bytes.
inline uint64_t JoinSevens(uint64_t word) {
  word = (word & 0x007F007F007F007F) | (word & 0x7F007F007F007F00) >> 1;
  word = (word & 0x00003FFF00003FFF) | (word & 0x3FFF00003FFF0000) >> 2;
  return (word & 0x000000000FFFFFFF) | (word & 0x0FFFFFFF00000000) >> 4;
}

// Takes a varint off the front of `bytes`.
[[gnu::always_inline]] inline bool TakeVarint(Bytes& bytes, uint64_t& value) {
  constexpr size_t kLongest = 10;
  // A table's keys are millions of varints of mixed lengths, so a long one is read without a branch
  // on each byte.
  if (bytes.size() >= kLongest && bytes[0] >= 0x80) {
    uint64_t word = 0;
    std::memcpy(&word, bytes.data(), sizeof(word));
    if (const uint64_t ends = ~word & 0x8080808080808080; ends != 0) {
      value = JoinSevens(word & (ends ^ (ends - 1)));
      bytes = bytes.subspan(std::countr_zero(ends) / 8 + 1);
      return true;
    }
    const uint64_t has_tenth = bytes[8] >> 7;
    const uint64_t tenth = bytes[9] * has_tenth;
    value = JoinSevens(word) | uint64_t{bytes[8] & 0x7FU} << 56 | tenth << 63;
    bytes = bytes.subspan(9 + has_tenth);
    return tenth < 0x80;
  }
  value = 0;
  for (size_t i = 0; i < std::min(bytes.size(), kLongest); ++i) {
    value |= uint64_t{bytes[i] & 0x7FU} << (7 * i);
    if (bytes[i] >= 0x80) continue;
    bytes = bytes.subspan(i + 1);
    return true;
  }
  return false;
}

// Calls visit(field) for each field. False if the message is malformed, or a visit returns false.
// Groups, which protobuf has deprecated and ONNX never had, count as malformed.
template <typename Visit>
bool ForEachField(Bytes message, Visit&& visit) {
  while (!message.empty()) {
    const Bytes start = message;
    Field field;
    if (!TakeVarint(message, field.tag) || field.tag < Tag(1, kVarint) || field.tag > UINT32_MAX)
      return false;
    const uint64_t type = field.tag % 8;
    uint64_t size = type == kFixed64 ? 8 : type == kFixed32 ? 4 : 0;
    const bool ok = type == kVarint      ? TakeVarint(message, field.integer)
                    : type == kDelimited ? TakeVarint(message, size)
                                         : size > 0;
    if (!ok || size > message.size()) return false;
    field.payload = message.first(size);
    message = message.subspan(size);
    field.whole = start.first(start.size() - message.size());
    if (!visit(field)) return false;
  }
  return true;
}

// How a repeated field of T stores an element that is not packed.
template <typename T>
inline constexpr Type kTypeOf = std::is_integral_v<T> ? kVarint
                                : sizeof(T) == 4      ? kFixed32
                                                      : kFixed64;

// How many elements `field` adds to the list of T that has this field number, packed or not.
template <typename T>
int64_t CountNumbers(const Field& field, int number) {
  if (field.tag == Tag(number, kTypeOf<T>)) return 1;
  if (field.tag != Tag(number)) return 0;
  if (!std::is_integral_v<T>) return std::ssize(field.payload) / int64_t{sizeof(T)};
  return std::ranges::count_if(field.payload, [](uint8_t byte) { return byte < 0x80; });
}

// Writes those elements, and moves `next` past them. False if they are malformed.
template <typename T>
bool ReadNumbers(const Field& field, int number, T*& next) {
  if (field.tag != Tag(number, kTypeOf<T>) && field.tag != Tag(number)) return true;
  if constexpr (std::is_integral_v<T>) {
    if (field.tag == Tag(number, kVarint)) *next++ = static_cast<T>(field.integer);
    for (Bytes packed = field.payload; !packed.empty();) {
      uint64_t value = 0;
      if (!TakeVarint(packed, value)) return false;
      *next++ = static_cast<T>(value);
    }
  } else {
    if (field.payload.size() % sizeof(T) != 0) return false;
    const size_t count = field.payload.size() / sizeof(T);
    std::memcpy(next, field.payload.data(), field.payload.size());
    next += count;
  }
  return true;
}

}  // namespace fenc::wire
