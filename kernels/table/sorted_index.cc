#include "kernels/table/sorted_index.h"

#include <algorithm>
#include <span>

#include "base/status.h"
#include "kernels/table/parallel_for.h"

namespace fenc {
namespace {

void StoreCounts(std::span<const uint32_t> counts, FineGroup& group) {
  uint32_t total = 0;
  for (uint32_t cell = 0; cell < FineGroup::kCells; ++cell) {
    total += counts[cell];
    group.cell_ends |= std::min(total, FineGroup::kSaturated) << cell * 4;
  }
}

void StoreCounts(std::span<const uint32_t> counts, CoarseGroup& group) {
  constexpr uint32_t kInWord = CoarseGroup::kCellsInWord;
  for (uint32_t cell = 0; cell < CoarseGroup::kCells; ++cell) {
    if (counts[cell] > CoarseGroup::kMaxCount) group.overflows = 1;
    group.counts[cell / kInWord] |= counts[cell] << cell % kInWord * 4;
  }
}

template <typename Entry, typename Group>
void FillGroups(std::span<const Entry> entries, SortedLayout layout, int64_t begin, int64_t end,
                Group* directory) {
  auto next = std::ranges::partition_point(
      entries, [&](const Entry& entry) { return layout.GroupOf(entry.code()) < begin; });
  for (int64_t place = begin; place < end; ++place) {
    Group group{.first_entry = static_cast<uint32_t>(next - entries.begin())};
    uint32_t counts[Group::kCells] = {};
    for (; next != entries.end() && layout.GroupOf(next->code()) == place; ++next)
      ++counts[ScaleTo(layout.PlaceInGroup(next->code()), Group::kCells)];
    StoreCounts(counts, group);
    directory[place] = group;
  }
}

// Finer cells shorten the search, but only pay while the directory stays in the nearest cache.
SortedLayout FineLayout(const Table& table) {
  const int64_t keys_per_group = table.size <= 1 << 15 ? 4 : 8;
  return {static_cast<uint32_t>(std::max<int64_t>(table.size / keys_per_group - 1, 1))};
}

// A directory that a GPU has in shared memory saves each lookup a read of L2, and one that stays in
// L2 saves a read of main memory. The sizes are an H100's. A CPU only loses by the longer search.
SortedLayout GpuLayout(const Table& table) {
  constexpr int64_t kSharedBytes = 188 << 10;
  constexpr int64_t kL2Bytes = 16 << 20;
  constexpr int64_t kGroupBytes = sizeof(CoarseGroup);
  const int64_t fewest_coarse = table.size / (int64_t{4} * CoarseGroup::kCells);
  // The kernel for strings copies no directory to shared memory.
  const bool has_strings = table.packs_text || table.texts.size() > 0;
  if (table.size > 2 * kSharedBytes && fewest_coarse * kGroupBytes <= kSharedBytes && !has_strings)
    return {kSharedBytes / kGroupBytes, /*is_coarse=*/true};
  if (table.size > kL2Bytes) {
    return {static_cast<uint32_t>(std::max(fewest_coarse, kL2Bytes / kGroupBytes)),
            /*is_coarse=*/true};
  }
  return FineLayout(table);
}

}  // namespace

absl::StatusOr<Index> BuildSortedIndex(const Table& table, Device reader) {
  const SortedLayout layout = reader == Device::kCuda ? GpuLayout(table) : FineLayout(table);
  const int64_t stored_groups = int64_t{layout.groups} + 1;
  return layout.WithGroupType([&]<typename Group>(Group) -> absl::StatusOr<Index> {
    FENC_ASSIGN_OR_RETURN(HostBuffer directory,
                          HostBuffer::Allocate(stored_groups * sizeof(Group)));
    WithEntryType(table.narrow, [&]<typename Entry>(Entry) {
      ParallelFor(BuildThreads(table.size), stored_groups, [&](int, int64_t begin, int64_t end) {
        FillGroups(table.Entries<Entry>(), layout, begin, end, directory.data<Group>());
      });
    });
    return Index{{.kind = IndexKind::kSorted, .sorted = layout}, table.entries, directory};
  });
}

}  // namespace fenc
