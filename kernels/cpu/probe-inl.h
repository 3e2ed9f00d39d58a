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

// The halves are apart so that vectors of them need no shuffling.
struct CodeBlock {
  static constexpr int kSize = 64;

  HWY_INLINE void Set(int i, uint64_t code) {
    tops[i] = TopOf(code);
    bottoms[i] = static_cast<uint32_t>(code);
  }
  HWY_INLINE uint64_t Code(int i) const { return uint64_t{tops[i]} << 32 | bottoms[i]; }

  alignas(64) uint32_t tops[kSize];
  alignas(64) uint32_t bottoms[kSize];
};

template <typename T>
HWY_INLINE void PrefetchAll(const T* array, const uint32_t* places, int size) {
  for (int i = 0; i < size; ++i) __builtin_prefetch(array + places[i]);
}

template <typename Entry>
int ProbeHash(const TableView& table, const CodeBlock& block, int size, int64_t fallback,
              int64_t* HWY_RESTRICT values) {
  const HashLayout layout = table.hash;
  const auto* pilots = static_cast<const uint8_t*>(table.guide);
  const auto* slots = static_cast<const Entry*>(table.entries);
  alignas(64) uint32_t places[CodeBlock::kSize];

  for (int i = 0; i < size; ++i) places[i] = layout.PilotOf(block.Code(i));
#pragma GCC unroll 4
  for (int i = 0; i < size; ++i) places[i] = pilots[places[i]];
  for (int i = 0; i < size; ++i) places[i] = layout.SlotOf(block.Code(i), places[i]);
  if (table.entry_bytes > kPrefetchAboveBytes) PrefetchAll(slots, places, size);

  alignas(64) Entry found[CodeBlock::kSize];
#pragma GCC unroll 4
  for (int i = 0; i < size; ++i) found[i] = slots[places[i]];
  int64_t unknown = 0;
  for (int i = 0; i < size; ++i) {
    const int64_t hit = -int64_t{found[i].code() == block.Code(i)};
    values[i] = (found[i].value & hit) | (fallback & ~hit);
    unknown += hit + 1;
  }
  return static_cast<int>(unknown);
}

template <typename Entry>
int ProbeSorted(const TableView& table, const CodeBlock& block, int size, int64_t fallback,
                int64_t* HWY_RESTRICT values) {
  const SortedLayout layout = table.sorted;
  const auto* directory = static_cast<const DirectoryGroup*>(table.guide);
  const auto* entries = static_cast<const Entry*>(table.entries);
  alignas(64) uint32_t groups[CodeBlock::kSize];

  for (int i = 0; i < size; ++i) groups[i] = layout.GroupOf(block.Code(i));
  if (table.guide_bytes > kPrefetchAboveBytes) PrefetchAll(directory, groups, size);

  // The searches advance in rounds over a shrinking list, so that no branch depends on a key.
  SearchRange ranges[CodeBlock::kSize];
  int searching[CodeBlock::kSize];
  int remaining = 0;
  for (int i = 0; i < size; ++i) {
    const DirectoryGroup* group = directory + groups[i];
    ranges[i] = layout.RangeOf(block.Code(i), *group, [&] { return group[1].first_entry; });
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
      unknown -= int{ranges[i].Halve(block.Code(i), entries[ranges[i].pivot], values[i])};
      searching[remaining] = i;
      remaining += int{!ranges[i].empty()};
    }
  }
  return unknown;
}

// Fills `values`, with `fallback` for unknown keys, and returns how many those were.
inline int Probe(const TableView& table, const CodeBlock& block, int size, int64_t fallback,
                 int64_t* HWY_RESTRICT values) {
  return WithEntryType(table.narrow, [&]<typename Entry>(Entry) {
    return table.kind == IndexKind::kHash
               ? ProbeHash<Entry>(table, block, size, fallback, values)
               : ProbeSorted<Entry>(table, block, size, fallback, values);
  });
}

// For a lone code. Overwrites `value` if the code is known, and returns whether it is.
HWY_INLINE bool ProbeOne(const TableView& table, uint64_t code, int64_t& value) {
  return WithEntryType(table.narrow, [&]<typename Entry>(Entry) {
    const auto* entries = static_cast<const Entry*>(table.entries);
    if (table.kind == IndexKind::kHash) {
      const uint8_t pilot = static_cast<const uint8_t*>(table.guide)[table.hash.PilotOf(code)];
      const Entry entry = entries[table.hash.SlotOf(code, pilot)];
      value = entry.code() == code ? entry.value : value;
      return entry.code() == code;
    }
    const auto* group =
        static_cast<const DirectoryGroup*>(table.guide) + table.sorted.GroupOf(code);
    SearchRange range = table.sorted.RangeOf(code, *group, [&] { return group[1].first_entry; });
    bool hit = false;
    while (!range.empty()) hit = range.Halve(code, entries[range.pivot], value);
    return hit;
  });
}

}  // namespace fenc::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
