#include "kernels/table/hash_index.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <span>
#include <utility>
#include <vector>

#include "base/checked.h"
#include "base/status.h"
#include "kernels/table/parallel_for.h"
#include "kernels/table/pilot_search.h"

namespace fenc {
namespace {

constexpr int64_t kMaxKeysPerPartition = 1 << 13;
// More keys per bucket make the array of pilots smaller, and so faster to read, but slower to
// build.
constexpr int64_t kKeysPerBucket = 4;

// The load factor of the fullest partition, for each attempt. The first nearly always succeeds.
constexpr double kLoads[] = {0.9, 0.8, 0.7};
static_assert(kMaxKeysPerPartition * 1.15 / 0.7 + 1 < 1 << HashLayout::kSlotBits);

template <typename Entry>
using Partitions = std::vector<std::span<const Entry>>;

template <typename Entry>
Partitions<Entry> Partition(std::span<const Entry> entries, HashLayout layout) {
  Partitions<Entry> partitions;
  auto begin = entries.begin();
  for (uint32_t partition = 0; partition < layout.partitions(); ++partition) {
    const auto end = std::partition_point(begin, entries.end(), [&](const Entry& entry) {
      return layout.PartitionOf(entry.code()) <= partition;
    });
    partitions.emplace_back(std::exchange(begin, end), end);
  }
  return partitions;
}

template <typename Entry>
bool Place(const Table& table, const Partitions<Entry>& partitions, const Index& index) {
  const HashLayout layout = index.view.hash;
  std::atomic<bool> placed = true;
  ParallelFor(BuildThreads(table.size), layout.partitions(), [&](int, int64_t begin, int64_t end) {
    PilotSearch search(layout);
    std::vector<uint64_t> codes;
    std::vector<uint8_t> pilots(layout.buckets_per_partition);
    for (int64_t partition = begin; partition < end && placed; ++partition) {
      codes.resize(partitions[partition].size());
      std::ranges::transform(partitions[partition], codes.begin(), &Entry::code);
      if (!search.Run(codes, pilots.data())) placed = false;
      for (uint32_t bucket = 0; bucket < pilots.size(); ++bucket) {
        index.metadata.data<uint8_t>()[layout.PilotAt(partition, bucket)] = pilots[bucket];
      }

      Entry* slots = index.entries.data<Entry>() + partition * layout.slots_per_partition;
      std::fill_n(slots, layout.slots_per_partition, table.Entries<Entry>().front());
      for (const Entry& entry : partitions[partition]) {
        const uint8_t pilot = pilots[layout.BucketInPartition(entry.code())];
        slots[layout.SlotInPartition(entry.code(), pilot)] = entry;
      }
    }
  });
  return placed;
}

template <typename Entry>
absl::StatusOr<std::optional<Index>> Build(const Table& table) {
  HashLayout layout;
  layout.partition_bits = std::bit_width<uint64_t>((table.size - 1) / kMaxKeysPerPartition);
  const int64_t mean = CeilDiv(table.size, layout.partitions());
  layout.buckets_per_partition = mean / kKeysPerBucket + 8;

  const Partitions<Entry> partitions = Partition(table.Entries<Entry>(), layout);
  const auto fullest =
      static_cast<double>(std::ranges::max(partitions, {}, &std::span<const Entry>::size).size());
  // Random codes keep a partition within a tenth of the mean, so give up on more skew than this.
  if (fullest > 1.15 * static_cast<double>(mean)) return std::nullopt;

  for (const double load : kLoads) {
    layout.slots_per_partition = static_cast<uint32_t>(fullest / load) + 1;
    const int64_t slots = int64_t{layout.partitions()} * layout.slots_per_partition;
    const int64_t buckets = int64_t{layout.partitions()} * layout.buckets_per_partition;
    Index index{{.kind = IndexKind::kHash, .hash = layout}};
    FENC_ASSIGN_OR_RETURN(index.entries, HostBuffer::Allocate(slots * sizeof(Entry)));
    FENC_ASSIGN_OR_RETURN(index.metadata, HostBuffer::Allocate(RoundUp(buckets, sizeof(uint64_t))));
    if (Place(table, partitions, index)) return index;
  }
  return std::nullopt;
}

}  // namespace

absl::StatusOr<std::optional<Index>> BuildHashIndex(const Table& table) {
  if (table.size == 0) return std::nullopt;
  return WithEntryType(table.narrow, [&]<typename Entry>(Entry) { return Build<Entry>(table); });
}

}  // namespace fenc
