// The directory of a sorted index, whose entries are in code order.
//
// It cuts the range of codes into equal groups, and each group into equal cells. Reading a code's
// cell replaces all but the last steps of a binary search. Codes are evenly spread, so a code's
// place within its cell also predicts its rank there.
#pragma once

#include <cstdint>

#include "base/host_device.h"
#include "kernels/core/key.h"

namespace fenc {

// The entries [begin, end) that may hold a code, and the likeliest of them.
struct SearchRange {
  // `place` is the code's within the range of codes that these entries have, as a share of 2^32.
  static FENC_HOST_DEVICE SearchRange Of(uint32_t begin, uint32_t end, uint32_t place) {
    return {begin, end, begin + ScaleTo(place, end - begin)};
  }

  FENC_HOST_DEVICE bool empty() const { return begin >= end; }

  // One step of a binary search, given the entry at `pivot`. A hit sets `value` and empties the
  // range.
  template <typename Entry>
  FENC_HOST_DEVICE bool Halve(uint64_t code, const Entry& entry, int64_t& value) {
    const bool hit = entry.code() == code;
    if (hit) value = entry.value;
    if (entry.code() <= code) begin = pivot + 1;
    if (entry.code() >= code) end = pivot;
    pivot = (begin + end) / 2;
    return hit;
  }

  uint32_t begin;
  uint32_t end;
  uint32_t pivot;
};

// In both kinds of group, RangeOf takes a code's place within the group, and a function that reads
// the following group's first_entry.

// For about one key or fewer in a cell. It takes a byte or two for each key.
struct alignas(8) FineGroup {
  static constexpr uint32_t kCells = 8;
  // A cell's end is stored as at most this; the next group then bounds the search.
  static constexpr uint32_t kSaturated = 15;

  template <typename NextFirst>
  FENC_HOST_DEVICE SearchRange RangeOf(uint32_t place, NextFirst&& next_first) const {
    const uint32_t shift = (place >> 29) * 4;
    const uint32_t cell_end = cell_ends >> shift & 15;
    return SearchRange::Of(first_entry + (cell_ends << 4 >> shift & 15),
                           cell_end == kSaturated ? next_first() : first_entry + cell_end,
                           place * kCells);
  }

  uint32_t first_entry;
  uint32_t cell_ends;  // Four bits a cell, counted from first_entry.
};

// For up to about four keys in a cell, and then a sixth of a byte for each. It takes longer to read
// and leaves more to search, so it is for directories that then fit a nearer cache.
struct alignas(16) CoarseGroup {
  static constexpr uint32_t kCellsInWord = 8;
  static constexpr uint32_t kCells = 3 * kCellsInWord;
  static constexpr uint32_t kMaxCount = 15;

  template <typename NextFirst>
  FENC_HOST_DEVICE SearchRange RangeOf(uint32_t place, NextFirst&& next_first) const {
    if (overflows) return SearchRange::Of(first_entry, next_first(), place);
    const uint32_t cell = ScaleTo(place, kCells);
    const uint32_t shift = cell % kCellsInWord * 4;
    uint32_t own = counts[0];
    uint32_t before = 0;  // The counts of the earlier cells, added up in four bytes.
    if (cell >= kCellsInWord) {
      before = InBytes(own);
      own = counts[1];
    }
    if (cell >= 2 * kCellsInWord) {
      before += InBytes(own);
      own = counts[2];
    }
    const uint32_t begin = first_entry + SumOfBytes(before + InBytes(own & ~(~0U << shift)));
    return SearchRange::Of(begin, begin + (own >> shift & 15), place * kCells);
  }

  uint32_t first_entry : 31;
  uint32_t overflows : 1;  // A cell has more than kMaxCount entries, so the counts say nothing.
  uint32_t counts[3];      // Four bits a cell.

 private:
  static FENC_HOST_DEVICE uint32_t InBytes(uint32_t counts) {
    return (counts & 0x0f0f0f0f) + (counts >> 4 & 0x0f0f0f0f);
  }
  static FENC_HOST_DEVICE uint32_t SumOfBytes(uint32_t bytes) {
#ifdef __CUDA_ARCH__
    return __dp4a(bytes, 0x01010101U, 0U);
#else
    return ((bytes & 0x00ff00ff) + (bytes >> 8 & 0x00ff00ff)) * 0x00010001 >> 16;
#endif
  }
};

struct SortedLayout {
  FENC_HOST_DEVICE uint32_t GroupOf(SplitCode code) const { return ScaleTo(code.top, groups); }
  FENC_HOST_DEVICE uint32_t PlaceInGroup(SplitCode code) const { return code.top * groups; }

  // `group` points to the one at GroupOf(code).
  template <typename Group>
  FENC_HOST_DEVICE SearchRange RangeOf(SplitCode code, const Group* group) const {
    return Group(*group).RangeOf(PlaceInGroup(code),
                                 [&]() -> uint32_t { return group[1].first_entry; });
  }

  // Calls visit(FineGroup{}) or visit(CoarseGroup{}).
  template <typename Visit>
  FENC_HOST_DEVICE auto WithGroupType(Visit&& visit) const {
    return is_coarse ? visit(CoarseGroup{}) : visit(FineGroup{});
  }

  uint32_t groups = 0;  // One more follows, to mark the end.
  bool is_coarse = false;
};

}  // namespace fenc
