// Looks a block of words up, whatever the key type. Included once for every instruction set.
#if defined(FENC_KERNELS_CPU_LOOKUP_WORDS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FENC_KERNELS_CPU_LOOKUP_WORDS_INL_H
#undef FENC_KERNELS_CPU_LOOKUP_WORDS_INL_H
#else
#define FENC_KERNELS_CPU_LOOKUP_WORDS_INL_H
#endif

#include <algorithm>
#include <cstring>

#include <hwy/highway.h>

#include "kernels/core/text.h"
#include "kernels/core/word.h"
#include "kernels/cpu/probe-inl.h"

HWY_BEFORE_NAMESPACE();
namespace fenc::cpu::HWY_NAMESPACE {

// The index gives the record filed under a string's hash; the bytes then decide.
inline int LookUpTexts(const TableView& table, const Word* keys, int size, Word fallback,
                       Word* HWY_RESTRICT values) {
  CodeBlock block;
  for (int i = 0; i < size; ++i) {
    block.Set(i, table.coder.Code(HashText(ViewOf(TextOfWord(keys[i])), table.text_seed)));
  }
  Probe(table, block, size, 0, values);
  for (int i = 0; i < size; ++i) __builtin_prefetch(TextOfWord(values[i]));
  int unknown = 0;
  for (int i = 0; i < size; ++i) {
    const Text record = TextOfWord(values[i]);
    if (record != nullptr && ViewOf(record + sizeof(Word)) == ViewOf(TextOfWord(keys[i]))) {
      std::memcpy(values + i, record, sizeof(Word));
    } else {
      values[i] = fallback;
      ++unknown;
    }
  }
  return unknown;
}

// Returns how many keys were unknown.
inline int LookUpWords(const TableView& table, DType key_type, const Word* keys, int size,
                       Word fallback, Word* HWY_RESTRICT values) {
  if (key_type == DType::kString) return LookUpTexts(table, keys, size, fallback, values);
  CodeBlock block;
  const KeyCoder coder = table.coder;
  WithKeyType(IsFloat(key_type) ? key_type : DType::kInt64, [&]<typename Key>(Key) {
    for (int i = 0; i < size; ++i) block.Set(i, coder.Code(CanonicalKey(FromWord<Key>(keys[i]))));
  });
  return Probe(table, block, size, fallback, values);
}

// For the error path, which is not worth a flag a key on the fast one. Any value is legal, so an
// unknown key is one whose result changes with the fallback.
inline int FirstUnknown(const TableView& table, DType key_type, const Word* keys, int size) {
  Word zeros[CodeBlock::kSize];
  Word ones[CodeBlock::kSize];
  LookUpWords(table, key_type, keys, size, 0, zeros);
  LookUpWords(table, key_type, keys, size, 1, ones);
  return static_cast<int>(std::mismatch(zeros, zeros + size, ones).first - zeros);
}

}  // namespace fenc::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
