#include "kernels/table/sorted_index.h"

#include <algorithm>
#include <span>

#include "base/status.h"
#include "kernels/table/parallel_for.h"

namespace fenc {
namespace {

template <typename Entry>
void FillGroups(std::span<const Entry> entries, SortedLayout layout, int64_t begin, int64_t end,
                DirectoryGroup* directory) {
  auto next = std::ranges::partition_point(
      entries, [&](const Entry& entry) { return layout.GroupOf(entry.code()) < begin; });
  for (int64_t group = begin; group < end; ++group) {
    const auto first = next;
    uint32_t counts[DirectoryGroup::kCells] = {};
    for (; next != entries.end() && layout.GroupOf(next->code()) == group; ++next) {
      ++counts[layout.CellOf(next->code())];
    }
    uint32_t cell_ends = 0;
    uint32_t total = 0;
    for (uint32_t cell = 0; cell < DirectoryGroup::kCells; ++cell) {
      total += counts[cell];
      cell_ends |= std::min(total, DirectoryGroup::kSaturated) << cell * 4;
    }
    directory[group] = {static_cast<uint32_t>(first - entries.begin()), cell_ends};
  }
}

}  // namespace

absl::StatusOr<Index> BuildSortedIndex(const Table& table) {
  // Finer cells shorten the search, but only pay while the directory stays in the nearest cache.
  const int64_t keys_per_group = table.size <= 1 << 15 ? 4 : 8;
  const int64_t stored_groups = std::max<int64_t>(table.size / keys_per_group, 2);
  const SortedLayout layout{static_cast<uint32_t>(stored_groups - 1)};
  FENC_ASSIGN_OR_RETURN(HostBuffer directory,
                        HostBuffer::Allocate(stored_groups * sizeof(DirectoryGroup)));
  WithEntryType(table.narrow, [&]<typename Entry>(Entry) {
    ParallelFor(BuildThreads(table.size), stored_groups, [&](int, int64_t begin, int64_t end) {
      FillGroups(table.Entries<Entry>(), layout, begin, end, directory.data<DirectoryGroup>());
    });
  });
  return Index{{.kind = IndexKind::kSorted, .sorted = layout}, table.entries, directory};
}

}  // namespace fenc
