// Looks numeric keys up in either index. Included once for every instruction set.
//
// Each stage runs over a whole block. The arithmetic then vectorises, and the cache misses of a
// large table overlap instead of waiting for one another.
#if defined(FENC_KERNELS_CPU_PROBE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FENC_KERNELS_CPU_PROBE_INL_H
#undef FENC_KERNELS_CPU_PROBE_INL_H
#else
#define FENC_KERNELS_CPU_PROBE_INL_H
#endif

#include <algorithm>
#include <bit>
#include <cstdint>
#include <type_traits>
#include <utility>

#include <hwy/highway.h>

#include "kernels/core/table_view.h"
#include "kernels/core/word.h"

HWY_BEFORE_NAMESPACE();
namespace fenc::cpu::HWY_NAMESPACE {

// Past this size a table is not in a core's own caches, and prefetching pays.
inline constexpr int64_t kPrefetchAboveBytes = 512 << 10;

// The codes of a block of keys. Their halves are in separate arrays, so that vector loads need no
// shuffles.
struct CodeBlock {
  static constexpr int kSize = 64;

  // Takes the first kSize of `count` keys, or all of fewer.
  HWY_INLINE void Encode(KeyCoder coder, DataType key_type, const Word* keys, int count) {
    const int taken = size = std::min(count, kSize);
    // Prefetch later keys: they are read in bursts, which the hardware's prefetcher does not
    // predict.
    for (int i = 0; i < taken; i += 64 / sizeof(Word)) __builtin_prefetch(keys + (2 * kSize + i));
    WithKeyType(IsFloat(key_type) ? key_type : DataType::kInt64, [&]<typename Key>(Key) {
      for (int i = 0; i < taken; ++i) {
        const SplitCode code = coder.Split(CanonicalKey(FromWord<Key>(keys[i])));
        tops[i] = code.top;
        bottoms[i] = code.bottom;
      }
    });
  }
  HWY_INLINE SplitCode Code(int i) const { return {tops[i], bottoms[i]}; }

  alignas(64) uint32_t tops[kSize];
  alignas(64) uint32_t bottoms[kSize];
  int size;
};

// The positions of the keys that a table's delta may have.
struct Suspects {
  // `first` is the position of the block's first key.
  HWY_INLINE void AddFrom(const CodeBlock& block, int first) {
    const CodeFilter changed = filter;
    const int size = block.size;
    alignas(64) uint32_t words[CodeBlock::kSize];
    for (int i = 0; i < size; ++i) words[i] = changed.PlaceOf(block.tops[i]);
#pragma GCC unroll 8
    for (int i = 0; i < size; ++i) words[i] = changed.words[words[i]];
    alignas(64) uint8_t flags[CodeBlock::kSize] = {};
    for (int i = 0; i < size; ++i) flags[i] = (CodeFilter::BitsOf(block.tops[i]) & ~words[i]) == 0;
    const hwy::HWY_NAMESPACE::CappedTag<uint8_t, 16> tag;
    uint64_t mask = 0;
    for (size_t i = 0; i < CodeBlock::kSize; i += Lanes(tag))
      mask |= BitsFromMask(tag, Ne(Load(tag, flags + i), Zero(tag))) << i;
    // A block has one or two. Writing that many whether or not it does saves a wrong guess.
    int* next = positions + count;
    count += std::popcount(mask);
    do {
      for (int i = 0; i < kSpare; ++i, mask &= mask - 1) *next++ = first + std::countr_zero(mask);
    } while (mask != 0);
  }

  static constexpr int kSpare = 4;

  CodeFilter filter;
  int* positions;  // With room for every key, and kSpare more.
  int count = 0;
};

// Prefetches into L2, which can have more misses outstanding than L1.
template <typename T>
HWY_INLINE void PrefetchAll(const T* array, const uint32_t* places, int size) {
#pragma GCC unroll 4
  for (int i = 0; i < size; ++i) __builtin_prefetch(array + places[i], 0, 2);
}

// A block on its way through the hash index. Each stage ends where the next would miss the cache.
template <typename Entry>
struct HashBlock : CodeBlock {
  HWY_INLINE void FindPilots(const TableView& table) {
    const HashLayout layout = table.hash;
    const int count = size;
    for (int i = 0; i < count; ++i) places[i] = layout.PilotOf(Code(i));
    if (table.metadata_bytes > kPrefetchAboveBytes)
      PrefetchAll(static_cast<const uint8_t*>(table.metadata), places, count);
  }

  HWY_INLINE void FindSlots(const TableView& table) {
    const HashLayout layout = table.hash;
    const auto* pilots = static_cast<const uint8_t*>(table.metadata);
    const int count = size;
#pragma GCC unroll 4
    for (int i = 0; i < count; ++i) places[i] = pilots[places[i]];
    for (int i = 0; i < count; ++i) places[i] = layout.SlotOf(Code(i), places[i]);
    if (table.entry_bytes > kPrefetchAboveBytes)
      PrefetchAll(static_cast<const Entry*>(table.entries), places, count);
  }

  HWY_INLINE int ReadSlots(const TableView& table, int64_t fallback,
                           int64_t* HWY_RESTRICT values) const {
    const auto* slots = static_cast<const Entry*>(table.entries);
    const int count = size;
    int known = 0;
    if constexpr (std::is_same_v<Entry, NarrowEntry>) {
      // These are small enough to be worth copying side by side, to be compared in vectors.
      alignas(64) Entry found[kSize];
#pragma GCC unroll 4
      for (int i = 0; i < count; ++i) found[i] = slots[places[i]];
      for (int i = 0; i < count; ++i) known += Read(found[i], i, fallback, values);
    } else {
#pragma GCC unroll 4
      for (int i = 0; i < count; ++i) known += Read(slots[places[i]], i, fallback, values);
    }
    return count - known;
  }

  // Gives 1 for a hit, and else 0.
  HWY_INLINE int Read(const Entry& entry, int i, int64_t fallback, int64_t* values) const {
    const uint64_t code = entry.code();
    const int hit =
        int{((TopOf(code) ^ tops[i]) | (static_cast<uint32_t>(code) ^ bottoms[i])) == 0};
    values[i] = fallback ^ ((entry.value ^ fallback) & int64_t{-hit});
    return hit;
  }

  alignas(64) uint32_t places[kSize];
};

// A software pipeline. For a large table each stage runs one block behind the stage before it, so
// that its prefetches arrive while other blocks are computed.
template <typename Entry>
int ProbeHash(const TableView& table, DataType key_type, const Word* keys, int size,
              int64_t fallback, int64_t* HWY_RESTRICT values, Suspects* suspects) {
  constexpr int kStep = CodeBlock::kSize;
  const int pilot_lag = table.metadata_bytes > kPrefetchAboveBytes ? kStep : 0;
  const int slot_lag = pilot_lag + (table.entry_bytes > kPrefetchAboveBytes ? kStep : 0);
  constexpr int kRing = 4;  // A block for each stage, rounded up to a power of two.
  HashBlock<Entry> ring[kRing];
  const auto block_at = [&](uint32_t start) -> auto& { return ring[start / kStep % kRing]; };
  int unknown = 0;
  for (int start = 0; start < size + slot_lag; start += kStep) {
    if (start < size) {
      block_at(start).Encode(table.coder, key_type, keys + start, size - start);
      block_at(start).FindPilots(table);
      if (suspects != nullptr) suspects->AddFrom(block_at(start), start);
    }
    if (const int at = start - pilot_lag; at >= 0 && at < size) block_at(at).FindSlots(table);
    if (const int at = start - slot_lag; at >= 0)
      unknown += block_at(at).ReadSlots(table, fallback, values + at);
  }
  return unknown;
}

template <typename Entry, typename Group>
int ProbeSorted(const TableView& table, const CodeBlock& block, int64_t fallback,
                int64_t* HWY_RESTRICT values) {
  const int size = block.size;
  const SortedLayout layout = table.sorted;
  const auto* directory = static_cast<const Group*>(table.metadata);
  const auto* entries = static_cast<const Entry*>(table.entries);
  alignas(64) uint32_t groups[CodeBlock::kSize];

  for (int i = 0; i < size; ++i) groups[i] = layout.GroupOf(block.Code(i));
  if (table.metadata_bytes > kPrefetchAboveBytes) PrefetchAll(directory, groups, size);

  // The searches advance in rounds over a shrinking list, so that no branch depends on a key.
  SearchRange ranges[CodeBlock::kSize];
  int searching[CodeBlock::kSize];
  int remaining = 0;
  for (int i = 0; i < size; ++i) {
    ranges[i] = layout.RangeOf(block.Code(i), directory + groups[i]);
    __builtin_prefetch(entries + ranges[i].pivot);
    values[i] = fallback;
    searching[remaining] = i;
    remaining += int{!ranges[i].empty()};
  }
  int unknown = size;
  while (remaining > 0) {
    const int round = std::exchange(remaining, 0);
    for (int turn = 0; turn < round; ++turn) {
      const int i = searching[turn];
      unknown -= int{ranges[i].Halve(block.Code(i).joined(), entries[ranges[i].pivot], values[i])};
      searching[remaining] = i;
      remaining += int{!ranges[i].empty()};
    }
  }
  return unknown;
}

// Fills `values`, with `fallback` for unknown keys, and returns how many those were.
inline int Probe(const TableView& table, DataType key_type, const Word* keys, int size,
                 int64_t fallback, int64_t* HWY_RESTRICT values, Suspects* suspects) {
  return WithEntryType(table.narrow, [&]<typename Entry>(Entry) {
    if (table.kind == IndexKind::kHash)
      return ProbeHash<Entry>(table, key_type, keys, size, fallback, values, suspects);
    int unknown = 0;
    CodeBlock block;
    for (int start = 0; start < size; start += CodeBlock::kSize) {
      block.Encode(table.coder, key_type, keys + start, size - start);
      if (suspects != nullptr) suspects->AddFrom(block, start);
      unknown += table.sorted.WithGroupType([&]<typename Group>(Group) {
        return ProbeSorted<Entry, Group>(table, block, fallback, values + start);
      });
    }
    return unknown;
  });
}

}  // namespace fenc::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
