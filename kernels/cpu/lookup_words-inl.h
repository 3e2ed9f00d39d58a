// Looks a run of words up, whatever the key type. Included once for every instruction set.
#if defined(FENC_KERNELS_CPU_LOOKUP_WORDS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FENC_KERNELS_CPU_LOOKUP_WORDS_INL_H
#undef FENC_KERNELS_CPU_LOOKUP_WORDS_INL_H
#else
#define FENC_KERNELS_CPU_LOOKUP_WORDS_INL_H
#endif

#include <algorithm>
#include <cstring>
#include <utility>

#include <hwy/highway.h>

#include "kernels/core/text_key.h"
#include "kernels/core/word.h"
#include "kernels/cpu/probe-inl.h"

HWY_BEFORE_NAMESPACE();
namespace fenc::cpu::HWY_NAMESPACE {

// The most keys that the functions below take at once: enough to keep the probe's pipeline full on
// a large table.
inline constexpr int kRunWords = 1024;

inline void KeysOfTexts(const TableView& table, const Word* words, int size, Word* keys) {
  Text texts[kRunWords];
  std::transform(words, words + size, texts, TextOfWord);
  if (!table.packs_text) return HashTexts({texts, texts + size}, table.text_seed, keys);
  for (int i = 0; i < size; ++i) keys[i] = PackText(texts[i]);
}

// `record` is what the index holds for the hash of the string `key`, or 0. Reads its value if its
// string is `key`, and returns whether it is.
HWY_INLINE bool ReadRecord(Word record, Word key, Word& value) {
  const Text start = TextOfWord(record);
  if (start == nullptr || ViewOf(start + sizeof(Word)) != ViewOf(TextOfWord(key))) return false;
  std::memcpy(&value, start, sizeof(value));
  return true;
}

// Overwrites `value` if the key is known, and returns whether it is.
HWY_INLINE bool LookUpWord(const TableView& table, DataType key_type, Word key, Word& value) {
  Word number = CanonicalKeyOfWord(key_type, key);
  if (key_type == DataType::kBytes) KeysOfTexts(table, &key, 1, &number);
  if (key_type != DataType::kBytes || table.packs_text)
    return ProbeOne(table, table.coder.Code(number), value);
  Word record = 0;
  ProbeOne(table, table.coder.Code(number), record);
  return ReadRecord(record, key, value);
}

// Returns how many keys were unknown.
inline int LookUpWords(const TableView& table, DataType key_type, const Word* keys, int size,
                       Word fallback, Word* HWY_RESTRICT values) {
  if (key_type != DataType::kBytes) return Probe(table, key_type, keys, size, fallback, values);
  Word numbers[kRunWords];
  KeysOfTexts(table, keys, size, numbers);
  if (table.packs_text) return Probe(table, DataType::kInt64, numbers, size, fallback, values);

  Probe(table, DataType::kInt64, numbers, size, 0, values);
  constexpr int kAhead = 32;
  int unknown = 0;
  for (int i = -kAhead; i < size; ++i) {
    if (i + kAhead < size) __builtin_prefetch(TextOfWord(values[i + kAhead]));
    if (i >= 0 && !ReadRecord(std::exchange(values[i], fallback), keys[i], values[i])) ++unknown;
  }
  return unknown;
}

// Finds the first unknown key, for an error message, so that the fast path needs no flag for each
// key. No value is reserved, so it looks for a result that changes with the fallback.
inline int FirstUnknown(const TableView& table, DataType key_type, const Word* keys, int size) {
  Word zeros[kRunWords];
  Word ones[kRunWords];
  LookUpWords(table, key_type, keys, size, 0, zeros);
  LookUpWords(table, key_type, keys, size, 1, ones);
  // In shared memory a client may have changed the keys since, so there may be none.
  return static_cast<int>(std::mismatch(zeros, zeros + size - 1, ones).first - zeros);
}

}  // namespace fenc::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
