// Looks a block of words up, whatever the key type. Included once for every instruction set.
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

#include "kernels/core/text.h"
#include "kernels/core/word.h"
#include "kernels/cpu/probe-inl.h"

HWY_BEFORE_NAMESPACE();
namespace fenc::cpu::HWY_NAMESPACE {

inline void KeysOfTexts(const TableView& table, const Word* words, int size, Word* keys) {
  Text texts[CodeBlock::kSize];
  std::transform(words, words + size, texts, TextOfWord);
  if (!table.packs_text) return HashTexts({texts, texts + size}, table.text_seed, keys);
  for (int i = 0; i < size; ++i) keys[i] = PackText(texts[i]);
}

// The index gives the record filed under a string's hash, or 0; the bytes then decide.
HWY_INLINE bool ReadRecord(Word record, Word key, Word& value) {
  const Text start = TextOfWord(record);
  if (start == nullptr || ViewOf(start + sizeof(Word)) != ViewOf(TextOfWord(key))) return false;
  std::memcpy(&value, start, sizeof(value));
  return true;
}

// Overwrites `value` if the key is known, and returns whether it is.
HWY_INLINE bool LookUpWord(const TableView& table, DType key_type, Word key, Word& value) {
  Word number = CanonicalKeyOfWord(key_type, key);
  if (key_type == DType::kString) KeysOfTexts(table, &key, 1, &number);
  if (key_type != DType::kString || table.packs_text)
    return ProbeOne(table, table.coder.Code(number), value);
  Word record = 0;
  ProbeOne(table, table.coder.Code(number), record);
  return ReadRecord(record, key, value);
}

inline int LookUpNumbers(const TableView& table, DType key_type, const Word* keys, int size,
                         Word fallback, Word* HWY_RESTRICT values) {
  CodeBlock block;
  const KeyCoder coder = table.coder;
  WithKeyType(IsFloat(key_type) ? key_type : DType::kInt64, [&]<typename Key>(Key) {
    for (int i = 0; i < size; ++i) block.Set(i, coder.Code(CanonicalKey(FromWord<Key>(keys[i]))));
  });
  return Probe(table, block, size, fallback, values);
}

// Returns how many keys were unknown.
inline int LookUpWords(const TableView& table, DType key_type, const Word* keys, int size,
                       Word fallback, Word* HWY_RESTRICT values) {
  if (key_type != DType::kString)
    return LookUpNumbers(table, key_type, keys, size, fallback, values);
  Word numbers[CodeBlock::kSize];
  KeysOfTexts(table, keys, size, numbers);
  if (table.packs_text) return LookUpNumbers(table, DType::kInt64, numbers, size, fallback, values);

  LookUpNumbers(table, DType::kInt64, numbers, size, 0, values);
  for (int i = 0; i < size; ++i) __builtin_prefetch(TextOfWord(values[i]));
  int unknown = 0;
  for (int i = 0; i < size; ++i)
    unknown += ReadRecord(std::exchange(values[i], fallback), keys[i], values[i]) ? 0 : 1;
  return unknown;
}

// For the error path, which is not worth a flag a key on the fast one. Any value is legal, so an
// unknown key is one whose result changes with the fallback.
inline int FirstUnknown(const TableView& table, DType key_type, const Word* keys, int size) {
  Word zeros[CodeBlock::kSize];
  Word ones[CodeBlock::kSize];
  LookUpWords(table, key_type, keys, size, 0, zeros);
  LookUpWords(table, key_type, keys, size, 1, ones);
  // In shared memory a client may have changed the keys since, so there may be none.
  return static_cast<int>(std::mismatch(zeros, zeros + size - 1, ones).first - zeros);
}

}  // namespace fenc::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
