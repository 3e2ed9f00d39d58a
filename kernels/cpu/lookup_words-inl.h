// Looks a run of words up, whatever the key type. Included once for every instruction set.
#if defined(FENC_KERNELS_CPU_LOOKUP_WORDS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FENC_KERNELS_CPU_LOOKUP_WORDS_INL_H
#undef FENC_KERNELS_CPU_LOOKUP_WORDS_INL_H
#else
#define FENC_KERNELS_CPU_LOOKUP_WORDS_INL_H
#endif

#include <algorithm>
#include <utility>

#include <hwy/highway.h>

#include "base/text_dictionary.h"
#include "kernels/core/find.h"
#include "kernels/core/step.h"
#include "kernels/cpu/probe-inl.h"

HWY_BEFORE_NAMESPACE();
namespace fenc::cpu::HWY_NAMESPACE {

// The most keys that the functions below take at once: enough to keep the probe's pipeline full on
// a large table.
inline constexpr int kRunWords = 1024;

// Overwrites `value` if the key is known, and returns whether it is.
HWY_INLINE bool LookUpWord(const TableView& table, DataType key_type, Word key, Word& value) {
  return key_type == DataType::kBytes ? Find(table, RefOf(TextOfWord(key)), value)
                                      : Find(table, CanonicalKeyOfWord(key_type, key), value);
}

// Leaves the table's delta aside, but for listing any `suspects`. Returns how many keys were
// unknown.
inline int LookUpInBase(const TableView& table, DataType key_type, const Word* keys, int size,
                        Word fallback, Word* HWY_RESTRICT values, Suspects* suspects = nullptr) {
  if (key_type != DataType::kBytes)
    return Probe(table, key_type, keys, size, fallback, values, suspects);
  Word numbers[kRunWords];
  for (int i = 0; i < size; ++i) numbers[i] = NumberOf(table, RefOf(TextOfWord(keys[i])));
  if (table.packs_text)
    return Probe(table, DataType::kInt64, numbers, size, fallback, values, suspects);

  // A string whose hash is unknown is compared with the first record, which cannot be its own.
  Probe(table, DataType::kInt64, numbers, size, 0, values, suspects);
  constexpr int kAhead = 32;
  int unknown = 0;
  for (int i = -kAhead; i < size; ++i) {
    if (i + kAhead < size) __builtin_prefetch(&RecordAt(table, values[i + kAhead]));
    if (i < 0) continue;
    const TextRef key = RefOf(TextOfWord(keys[i]));
    const TextRecord& record = RecordAt(table, std::exchange(values[i], fallback));
    unknown += record.Read(key, TextBlock::Of(key, 0), values[i]) ? 0 : 1;
  }
  return unknown;
}

// Corrects the base's values by the table's delta.
static HWY_NOINLINE int LookUpWithDelta(const TableView& table, DataType key_type, const Word* keys,
                                        int size, Word fallback, Word* values) {
  const bool is_text = key_type == DataType::kBytes;
  int suspects[kRunWords + Suspects::kSpare];
  Suspects found{table.changed, suspects};
  int unknown = LookUpInBase(table, key_type, keys, size, fallback, values, &found);
  const int count = found.count;
  if (count <= 0) return unknown;
  Word their_keys[kRunWords];
  Word changes[kRunWords];
  for (int i = 0; i < count; ++i) their_keys[i] = keys[suspects[i]];
  const TableDelta& delta = *table.delta;
  LookUpInBase(delta.index, key_type, their_keys, count, delta.unchanged, changes);
  for (int i = 0; i < count; ++i) {
    if (changes[i] == delta.unchanged) continue;
    Word& value = values[suspects[i]];
    const bool was_known =
        value != fallback ||
        (is_text ? FindInBase(table, RefOf(TextOfWord(their_keys[i])), value)
                 : FindInBase(table, CanonicalKeyOfWord(key_type, their_keys[i]), value));
    const bool is_known = changes[i] != delta.deleted;
    value = is_known ? changes[i] : fallback;
    unknown += int{was_known} - int{is_known};
  }
  return unknown;
}

// Returns how many keys were unknown.
inline int LookUpWords(const TableView& table, DataType key_type, const Word* keys, int size,
                       Word fallback, Word* HWY_RESTRICT values) {
  return table.delta == nullptr ? LookUpInBase(table, key_type, keys, size, fallback, values)
                                : LookUpWithDelta(table, key_type, keys, size, fallback, values);
}

// The same for text from a dictionary: only the entries that have no answer yet are looked up.
inline int LookUpEntries(const TableView& table, const TextDictionary& dictionary, const Word* keys,
                         int size, Word fallback, Word* HWY_RESTRICT values) {
  using Answer = TextDictionary::Answer;
  const std::span<Answer> answers = dictionary.AnswersOf(&table);
  int unknown = 0;
  int new_rows[kRunWords];
  Word new_keys[kRunWords];
  int new_count = 0;
  // A large dictionary is not in the cache. Apart from the branches below, its misses overlap.
  for (int i = 0; i < size; ++i) {
    if (const std::optional<uint32_t> entry = dictionary.EntryOf(TextOfWord(keys[i])))
      __builtin_prefetch(&answers[*entry]);
  }
  for (int i = 0; i < size; ++i) {
    const std::optional<uint32_t> entry = dictionary.EntryOf(TextOfWord(keys[i]));
    const auto state =
        entry ? answers[*entry].state.load(std::memory_order_acquire) : Answer::kNotAsked;
    if (state == Answer::kNotAsked) {
      new_rows[new_count] = i;
      new_keys[new_count++] = keys[i];
      continue;
    }
    const Word value = answers[*entry].value.load(std::memory_order_relaxed);
    values[i] = state == Answer::kKnown ? value : fallback;
    unknown += state == Answer::kKnown ? 0 : 1;
  }
  if (new_count == 0) return unknown;
  // No value is reserved for "unknown", so one that is rare is asked about again.
  constexpr Word kRare = 0x5AFE'C0DE'5AFE'C0DE;
  Word found[kRunWords];
  LookUpWords(table, DataType::kBytes, new_keys, new_count, kRare, found);
  for (int i = 0; i < new_count; ++i) {
    const bool known =
        found[i] != kRare || LookUpWord(table, DataType::kBytes, new_keys[i], found[i]);
    values[new_rows[i]] = known ? found[i] : fallback;
    unknown += known ? 0 : 1;
    if (const std::optional<uint32_t> entry = dictionary.EntryOf(TextOfWord(new_keys[i]))) {
      answers[*entry].value.store(found[i], std::memory_order_relaxed);
      answers[*entry].state.store(known ? Answer::kKnown : Answer::kUnknown,
                                  std::memory_order_release);
    }
  }
  return unknown;
}

// Chooses between the two, for one of a call's tables.
inline int LookUpRun(const StepArgs& args, int table, DataType key_type, const Word* keys, int size,
                     Word fallback, Word* HWY_RESTRICT values) {
  for (const TextDictionary* dictionary : args.dictionaries) {
    if (key_type == DataType::kBytes && dictionary->EntryOf(TextOfWord(keys[0])))
      return LookUpEntries(args.tables[table], *dictionary, keys, size, fallback, values);
  }
  return LookUpWords(args.tables[table], key_type, keys, size, fallback, values);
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
