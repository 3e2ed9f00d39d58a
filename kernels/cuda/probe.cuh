// Looks several codes up at once in either index, so that one thread keeps several loads in flight.
#pragma once

#include <cstdint>

#include "kernels/core/half.h"
#include "kernels/core/table_view.h"

namespace fenc::cuda {

// Where a table's reads come from; it depends on the table's size.
enum class Caching {
  kPlain,
  // The front of the metadata is copied to shared memory. In L1 the entries would keep evicting it.
  kStagedMetadata,
  // Entries are marked evict-first. They cannot stay in L2, but the metadata then can.
  kStreamedEntries,
};

template <typename Entry, Caching kCaching>
struct TableReader {
  __device__ Entry EntryAt(uint32_t place) const {
    using Words = std::conditional_t<sizeof(Entry) == 16, uint4, uint2>;
    const Words* address = static_cast<const Words*>(table.entries) + place;
    return BitCast<Entry>(kCaching == Caching::kStreamedEntries ? __ldcs(address) : __ldg(address));
  }

  template <typename T>
  __device__ T MetadataAt(uint32_t place) const {
    if (kCaching == Caching::kStagedMetadata && place < staged_bytes / sizeof(T)) {
      return static_cast<const T*>(staged)[place];
    }
    return __ldg(static_cast<const T*>(table.metadata) + place);
  }

  __device__ DirectoryGroup GroupAt(uint32_t place) const {
    return BitCast<DirectoryGroup>(MetadataAt<uint2>(place));
  }

  const TableView& table;
  const void* staged = nullptr;
  uint32_t staged_bytes = 0;
};

// Both probes overwrite values[i] where codes[i] is known, and return a bit for each that is.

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

template <int kKeys, typename Reader>
__device__ __forceinline__ uint32_t ProbeSorted(const Reader& reader,
                                                const uint64_t (&codes)[kKeys],
                                                int64_t (&values)[kKeys]) {
  const SortedLayout& layout = reader.table.sorted;
  DirectoryGroup groups[kKeys];
  SearchRange ranges[kKeys];
#pragma unroll
  for (int i = 0; i < kKeys; ++i) groups[i] = reader.GroupAt(layout.GroupOf(codes[i]));
#pragma unroll
  for (int i = 0; i < kKeys; ++i) {
    ranges[i] = layout.RangeOf(codes[i], groups[i], [&] {
      return reader.GroupAt(layout.GroupOf(codes[i]) + 1).first_entry;
    });
  }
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

}  // namespace fenc::cuda
