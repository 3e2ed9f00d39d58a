// Looks a block of codes up in either index. Included once for every instruction set.
//
// Each stage runs over the whole block. The arithmetic then vectorises, and the cache misses of a
// large table overlap instead of waiting for one another.
#if defined(FENC_KERNELS_CPU_PROBE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FENC_KERNELS_CPU_PROBE_INL_H
#undef FENC_KERNELS_CPU_PROBE_INL_H
#else
#define FENC_KERNELS_CPU_PROBE_INL_H
#endif

#include <algorithm>
#include <cstdint>
#include <utility>

#include <hwy/highway.h>

#include "kernels/core/table_view.h"

HWY_BEFORE_NAMESPACE();
namespace fenc::cpu::HWY_NAMESPACE {

// Past this size a table is not in a core's own caches, and prefetching pays.
inline constexpr int64_t kPrefetchAboveBytes = 512 << 10;

struct ProbeBlock {
  static constexpr int kSize = 256;

  HWY_INLINE void Set(int i, uint64_t code) { codes[i] = code; }
  HWY_INLINE uint64_t Code(int i) const { return codes[i]; }

  alignas(64) uint64_t codes[kSize];
  alignas(64) int64_t values[kSize];
};

template <typename T>
HWY_INLINE void PrefetchAll(const T* array, const uint32_t* places, int size) {
  for (int i = 0; i < size; ++i) __builtin_prefetch(array + places[i]);
}

template <typename Entry>
int ProbeHash(const TableView& table, int size, int64_t fallback, ProbeBlock& block) {
  const HashLayout layout = table.hash;
  const auto* pilots = static_cast<const uint8_t*>(table.guide);
  const auto* slots = static_cast<const Entry*>(table.entries);
  alignas(64) uint32_t places[ProbeBlock::kSize];

  for (int i = 0; i < size; ++i) places[i] = layout.PilotOf(block.Code(i));
#pragma GCC unroll 4
  for (int i = 0; i < size; ++i) places[i] = pilots[places[i]];
  for (int i = 0; i < size; ++i) places[i] = layout.SlotOf(block.Code(i), places[i]);
  if (table.entry_bytes > kPrefetchAboveBytes) PrefetchAll(slots, places, size);

  alignas(64) Entry found[ProbeBlock::kSize];
#pragma GCC unroll 4
  for (int i = 0; i < size; ++i) found[i] = slots[places[i]];
  int64_t unknown = 0;
  for (int i = 0; i < size; ++i) {
    const int64_t hit = -int64_t{found[i].code() == block.Code(i)};
    block.values[i] = (found[i].value & hit) | (fallback & ~hit);
    unknown += hit + 1;
  }
  return static_cast<int>(unknown);
}

template <typename Entry>
int ProbeSorted(const TableView& table, int size, int64_t fallback, ProbeBlock& block) {
  const SortedLayout layout = table.sorted;
  const auto* directory = static_cast<const DirectoryGroup*>(table.guide);
  const auto* entries = static_cast<const Entry*>(table.entries);
  alignas(64) uint32_t groups[ProbeBlock::kSize];

  for (int i = 0; i < size; ++i) groups[i] = layout.GroupOf(block.Code(i));
  if (table.guide_bytes > kPrefetchAboveBytes) PrefetchAll(directory, groups, size);

  // The searches advance in rounds over a shrinking list, so that no branch depends on a key.
  SearchRange ranges[ProbeBlock::kSize];
  int searching[ProbeBlock::kSize];
  int remaining = 0;
  for (int i = 0; i < size; ++i) {
    const DirectoryGroup* group = directory + groups[i];
    ranges[i] = layout.RangeOf(block.Code(i), *group, [&] { return group[1].first_entry; });
    __builtin_prefetch(entries + ranges[i].pivot);
    block.values[i] = fallback;
    searching[remaining] = i;
    remaining += int{!ranges[i].empty()};
  }
  int unknown = size;
  while (remaining > 0) {
    const int round = std::exchange(remaining, 0);
    for (int turn = 0; turn < round; ++turn) {
      const int i = searching[turn];
      unknown -= int{ranges[i].Halve(block.Code(i), entries[ranges[i].pivot], block.values[i])};
      searching[remaining] = i;
      remaining += int{!ranges[i].empty()};
    }
  }
  return unknown;
}

// Fills block.values, with `fallback` for unknown keys, and returns how many those were.
inline int Probe(const TableView& table, int size, int64_t fallback, ProbeBlock& block) {
  return WithEntryType(table.narrow, [&]<typename Entry>(Entry) {
    return table.kind == IndexKind::kHash ? ProbeHash<Entry>(table, size, fallback, block)
                                          : ProbeSorted<Entry>(table, size, fallback, block);
  });
}

// For the error path, which is not worth a flag a key on the fast one. Any value is legal, so an
// unknown key is one whose result changes with the fallback.
inline int FirstUnknown(const TableView& table, int size, ProbeBlock block) {
  ProbeBlock other = block;
  Probe(table, size, 0, block);
  Probe(table, size, 1, other);
  return static_cast<int>(std::mismatch(block.values, block.values + size, other.values).first -
                          block.values);
}

}  // namespace fenc::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
