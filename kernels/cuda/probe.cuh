// Looks several codes up at once in either index, so that one thread keeps several loads in flight.
#pragma once

#include <cstdint>

#include "kernels/core/find.h"
#include "kernels/cuda/advance.cuh"

namespace fenc::cuda {

// Where a table's reads come from; it depends on the table's size.
enum class Caching {
  kPlain,
  // The front of the metadata is copied to shared memory. In L1 the entries would keep evicting it.
  kStagedMetadata,
  // Entries are marked evict-first. They cannot stay in L2, but the metadata then can.
  kStreamedEntries,
};

template <typename T>
using WordsOf = std::conditional_t<sizeof(T) == 16, uint4, uint2>;

template <typename Entry, Caching kCaching>
struct TableReader {
  __device__ Entry EntryAt(uint32_t place) const {
    const auto* address = ElementAt(static_cast<const WordsOf<Entry>*>(table.entries), place);
    return BitCast<Entry>(kCaching == Caching::kStreamedEntries ? __ldcs(address) : __ldg(address));
  }

  template <typename T>
  __device__ T MetadataAt(uint32_t place) const {
    if (kCaching == Caching::kStagedMetadata && place < staged_bytes / sizeof(T)) {
      return static_cast<const T*>(staged)[place];
    }
    return __ldg(static_cast<const T*>(table.metadata) + place);
  }

  template <typename Group>
  __device__ Group GroupAt(uint32_t place) const {
    return BitCast<Group>(MetadataAt<WordsOf<Group>>(place));
  }

  const TableView& table;
  const void* staged = nullptr;
  uint32_t staged_bytes = 0;
};

// The probes and searches overwrite values[i] where codes[i] is known, and return a bit for each
// that is.

template <int kKeys, typename Reader>
__device__ __forceinline__ uint32_t ProbeHash(const Reader& reader, const uint64_t (&codes)[kKeys],
                                              int64_t (&values)[kKeys]) {
  const HashLayout& layout = reader.table.hash;
  uint32_t pilots[kKeys];
  decltype(reader.EntryAt(0)) entries[kKeys];
#pragma unroll
  for (int i = 0; i < kKeys; ++i) {
    pilots[i] = reader.template MetadataAt<uint8_t>(layout.PilotOf(codes[i]));
  }
#pragma unroll
  for (int i = 0; i < kKeys; ++i) entries[i] = reader.EntryAt(layout.SlotOf(codes[i], pilots[i]));
  uint32_t hits = 0;
#pragma unroll
  for (int i = 0; i < kKeys; ++i) {
    if (entries[i].code() != codes[i]) continue;
    values[i] = entries[i].value;
    hits |= 1U << i;
  }
  return hits;
}

template <typename Group, int kKeys, typename Reader>
__device__ __forceinline__ void FindRanges(const Reader& reader, const uint64_t (&codes)[kKeys],
                                           SearchRange (&ranges)[kKeys]) {
  const SortedLayout& layout = reader.table.sorted;
  Group groups[kKeys];
#pragma unroll
  for (int i = 0; i < kKeys; ++i)
    groups[i] = reader.template GroupAt<Group>(layout.GroupOf(codes[i]));
#pragma unroll
  for (int i = 0; i < kKeys; ++i) {
    ranges[i] = groups[i].RangeOf(layout.PlaceInGroup(codes[i]), [&]() -> uint32_t {
      return reader.template GroupAt<Group>(layout.GroupOf(codes[i]) + 1).first_entry;
    });
  }
}

template <int kKeys, typename Reader>
__device__ __forceinline__ uint32_t SearchByHalves(const Reader& reader,
                                                   const uint64_t (&codes)[kKeys],
                                                   SearchRange (&ranges)[kKeys],
                                                   int64_t (&values)[kKeys]) {
  uint32_t hits = 0;
  for (bool searching = true; searching;) {
    decltype(reader.EntryAt(0)) entries[kKeys];
#pragma unroll
    for (int i = 0; i < kKeys; ++i) {
      if (!ranges[i].empty()) entries[i] = reader.EntryAt(ranges[i].pivot);
    }
    searching = false;
#pragma unroll
    for (int i = 0; i < kKeys; ++i) {
      if (ranges[i].empty()) continue;
      if (ranges[i].Halve(codes[i], entries[i], values[i])) hits |= 1U << i;
      searching |= !ranges[i].empty();
    }
  }
  return hits;
}

// For ranges of several entries. Each step reads the two that share a 32-byte sector, as they come
// from L2 together. The first guess is seldom further off than that, so the next is its neighbour.
template <int kKeys, typename Reader>
__device__ __forceinline__ uint32_t SearchByPairs(const Reader& reader,
                                                  const uint64_t (&codes)[kKeys],
                                                  SearchRange (&ranges)[kKeys],
                                                  int64_t (&values)[kKeys]) {
  uint32_t hits = 0;
  for (bool searching = true; searching;) {
    decltype(reader.EntryAt(0)) lows[kKeys];
    decltype(reader.EntryAt(0)) highs[kKeys];
#pragma unroll
    for (int i = 0; i < kKeys; ++i) {
      if (ranges[i].empty()) continue;
      lows[i] = reader.EntryAt(ranges[i].pivot & ~1U);
      highs[i] = reader.EntryAt(min(ranges[i].pivot | 1, ranges[i].end - 1));
    }
    searching = false;
#pragma unroll
    for (int i = 0; i < kKeys; ++i) {
      auto& [begin, end, pivot] = ranges[i];
      if (begin >= end) continue;
      if (lows[i].code() == codes[i]) values[i] = lows[i].value;
      if (highs[i].code() == codes[i]) values[i] = highs[i].value;
      if (lows[i].code() == codes[i] || highs[i].code() == codes[i]) hits |= 1U << i;
      const uint32_t low = pivot & ~1U;
      const bool lies_before = codes[i] < lows[i].code();
      end = codes[i] > highs[i].code() ? end : low;
      begin = lies_before ? begin : low + 2;
      pivot = lies_before ? low - 1 : begin;
      searching |= begin < end;
    }
  }
  return hits;
}

template <typename Group, int kKeys, typename Reader>
__device__ __forceinline__ uint32_t ProbeSorted(const Reader& reader,
                                                const uint64_t (&codes)[kKeys],
                                                int64_t (&values)[kKeys]) {
  SearchRange ranges[kKeys];
  FindRanges<Group>(reader, codes, ranges);
  // Only a group that overflows has a long range, in which stepping could take long.
  bool are_cells = std::is_same_v<Group, CoarseGroup>;
#pragma unroll
  for (const SearchRange& range : ranges)
    are_cells &= range.end - range.begin <= CoarseGroup::kMaxCount;
  return are_cells ? SearchByPairs(reader, codes, ranges, values)
                   : SearchByHalves(reader, codes, ranges, values);
}

// In whichever index the table has. It is for kernels with other work, and so saves registers.
template <int kKeys>
__device__ __forceinline__ uint32_t Probe(const TableView& table, const uint64_t (&codes)[kKeys],
                                          int64_t (&values)[kKeys]) {
  return WithEntryType(table.narrow, [&](auto entry) {
    const TableReader<decltype(entry), Caching::kPlain> reader{table};
    if (table.kind == IndexKind::kHash) return ProbeHash(reader, codes, values);
    SearchRange ranges[kKeys];
    table.sorted.WithGroupType(
        [&](auto group) { FindRanges<decltype(group)>(reader, codes, ranges); });
    return SearchByHalves(reader, codes, ranges, values);
  });
}

// The same for strings. It also gives their codes.
template <int kKeys>
__device__ __forceinline__ uint32_t ProbeTexts(const TableView& table, const TextRef (&keys)[kKeys],
                                               uint64_t (&codes)[kKeys], int64_t (&values)[kKeys]) {
  TextBlock firsts[kKeys];
  int64_t found[kKeys] = {};
#pragma unroll
  for (int i = 0; i < kKeys; ++i) {
    if (!table.packs_text) firsts[i] = TextBlock::Of(keys[i], 0);
  }
#pragma unroll
  for (int i = 0; i < kKeys; ++i) {
    codes[i] = table.coder.Code(table.packs_text ? PackText(keys[i])
                                                 : HashText(keys[i], firsts[i], table.text_seed));
  }
  uint32_t hits = Probe(table, codes, found);
#pragma unroll
  for (int i = 0; i < kKeys; ++i) {
    if (table.packs_text) {
      if (hits >> i & 1) values[i] = found[i];
    } else if (!RecordAt(table, found[i]).Read(keys[i], firsts[i], values[i])) {
      hits &= ~(1U << i);  // A string whose hash is unknown was compared with the first record.
    }
  }
  return hits;
}

// A bit for each code whose key the table's delta may have.
template <int kKeys>
__device__ __forceinline__ uint32_t Suspects(const CodeFilter& changed,
                                             const uint64_t (&codes)[kKeys]) {
  uint32_t suspects = 0;
#pragma unroll
  for (int i = 0; i < kKeys; ++i) suspects |= uint32_t{changed.MayHave(TopOf(codes[i]))} << i;
  return suspects;
}

// Corrects the base's values and hits for the suspects, whose keys `key_at(i)` gives. A warp has
// few, so each thread takes its own one at a time.
template <int kKeys, typename KeyAt>
__device__ __forceinline__ void ApplyDeltaTo(const TableView& table, uint32_t suspects,
                                             KeyAt key_at, int64_t fallback, uint32_t& hits,
                                             int64_t (&values)[kKeys]) {
  for (; suspects != 0; suspects &= suspects - 1) {
    const int which = __ffs(suspects) - 1;
    int64_t change = 0;
    if (!FindInBase(table.delta->index, key_at(which), change)) continue;
    const bool known = change != table.delta->deleted;
    hits = (hits & ~(1U << which)) | uint32_t{known} << which;
#pragma unroll
    for (int i = 0; i < kKeys; ++i) {
      if (i == which) values[i] = known ? change : fallback;
    }
  }
}

// An element of an array that must stay in registers, which an index known only at run time
// forbids.
template <typename T, int kSize>
__device__ __forceinline__ T Pick(const T (&array)[kSize], int which) {
  T picked = array[0];
#pragma unroll
  for (int i = 1; i < kSize; ++i) {
    if (i == which) picked = array[i];
  }
  return picked;
}

}  // namespace fenc::cuda
