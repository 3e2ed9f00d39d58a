#include "kernels/table/table.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "base/status.h"
#include "kernels/core/table_view.h"
#include "kernels/table/parallel_for.h"
#include "kernels/table/release_pages.h"

// Codes are uniform, so two counting-sort passes nearly sort them: one into cache-sized ranges of
// codes, called slabs, and one within each slab. An insertion sort finishes the job. All are
// stable, so duplicates keep the model's order and the first or last can be chosen.

namespace fenc {
namespace {

constexpr int64_t kKeysPerSlab = 1 << 14;
constexpr int64_t kMaxSlabs = 1 << 11;

// Calls visit(key, value) with the canonical words of entries [begin, end).
template <typename Visit>
void ForEachPair(const TableSource& source, int64_t begin, int64_t end, Visit&& visit) {
  WithKeyType(source.key_type, [&]<typename Key>(Key) {
    WithValueBits(source.value_type, [&]<typename Bits>(Bits) {
      for (int64_t i = begin; i < end; ++i) {
        Bits value;
        std::memcpy(&value, static_cast<const Bits*>(source.values) + i, sizeof(value));
        visit(CanonicalKey(static_cast<const Key*>(source.keys)[i]), int64_t{value});
      }
    });
  });
}

// How many entries each thread has for each slab.
struct Histogram {
  uint32_t slabs;
  std::vector<std::vector<int64_t>> counts;
  bool narrow;
};

Histogram CountSlabs(const TableSource& source, KeyCoder coder) {
  const int threads = BuildThreads(source.size);
  const auto slabs = static_cast<uint32_t>(std::min(source.size / kKeysPerSlab + 1, kMaxSlabs));
  std::vector counts(threads, std::vector<int64_t>(slabs));
  std::vector<char> wide(threads);
  ParallelFor(threads, source.size, [&](int thread, int64_t begin, int64_t end) {
    bool any_wide = false;
    int64_t* count = counts[thread].data();
    ForEachPair(source, begin, end, [&](int64_t key, int64_t value) {
      any_wide |= key != static_cast<int32_t>(key) || value != static_cast<int32_t>(value);
      ++count[ScaleTo(TopOf(coder.Code(key)), slabs)];
    });
    wide[thread] = static_cast<char>(any_wide);
  });
  return {slabs, std::move(counts), std::ranges::count(wide, 1) == 0};
}

// Returns where each slab starts, and then the end.
template <typename Entry>
std::vector<int64_t> FillSlabs(const TableSource& source, KeyCoder coder, Histogram histogram,
                               Entry* entries) {
  std::vector<int64_t> starts = {0};
  for (uint32_t slab = 0; slab < histogram.slabs; ++slab) {
    int64_t next = starts.back();
    for (std::vector<int64_t>& count : histogram.counts) next += std::exchange(count[slab], next);
    starts.push_back(next);
  }
  const auto threads = static_cast<int>(histogram.counts.size());
  ParallelFor(threads, source.size, [&](int thread, int64_t begin, int64_t end) {
    int64_t* cursor = histogram.counts[thread].data();
    ForEachPair(source, begin, end,
                [&, coder, slabs = histogram.slabs](int64_t key, int64_t value) {
                  const uint64_t code = coder.Code(key);
                  entries[cursor[ScaleTo(TopOf(code), slabs)]++] = Entry::Of(code, value);
                });
  });
  return starts;
}

template <typename Entry>
class SlabSorter {
 public:
  SlabSorter(uint32_t slabs, bool last_wins) : slabs_(slabs), last_wins_(last_wins) {}

  // Leaves the slab's distinct entries, in order, at its start, and returns how many there are.
  int64_t Sort(std::span<Entry> slab) {
    const auto bins = static_cast<uint32_t>(std::min<size_t>(slab.size() * 2, kMaxBins));
    const auto bin_of = [&](const Entry& entry) {
      return ScaleTo(TopOf(entry.code()) * slabs_, bins);
    };
    cursors_.assign(bins, 0);
    uint32_t fullest = 0;
    for (const Entry& entry : slab) fullest = std::max(fullest, ++cursors_[bin_of(entry)]);
    std::exclusive_scan(cursors_.begin(), cursors_.end(), cursors_.begin(), 0U);
    binned_.resize(slab.size());
    for (const Entry& entry : slab) binned_[cursors_[bin_of(entry)]++] = entry;
    if (fullest > kMaxToInsert) std::ranges::stable_sort(binned_, {}, &Entry::code);
    return InsertDistinct(slab.data());
  }

 private:
  static constexpr size_t kMaxBins = 1 << 21;
  static constexpr uint32_t kMaxToInsert = 32;

  int64_t InsertDistinct(Entry* sorted) const {
    int64_t size = 0;
    for (const Entry& entry : binned_) {
      int64_t place = size;
      while (place > 0 && sorted[place - 1].code() > entry.code()) --place;
      if (place > 0 && sorted[place - 1].code() == entry.code()) {
        if (last_wins_) sorted[place - 1] = entry;
        continue;
      }
      Entry moving = entry;
      for (; place < size; ++place) std::swap(moving, sorted[place]);
      sorted[size++] = moving;
    }
    return size;
  }

  uint32_t slabs_;
  bool last_wins_;
  std::vector<uint32_t> cursors_;
  std::vector<Entry> binned_;
};

template <typename Entry>
absl::StatusOr<Table> Build(const TableSource& source, KeyCoder coder, const Histogram& histogram) {
  FENC_ASSIGN_OR_RETURN(HostBuffer buffer, HostBuffer::Allocate(source.size * sizeof(Entry)));
  auto* entries = buffer.data<Entry>();
  const std::vector<int64_t> starts = FillSlabs(source, coder, histogram, entries);

  std::vector<int64_t> kept(histogram.slabs);
  ParallelFor(BuildThreads(source.size), histogram.slabs, [&](int, int64_t begin, int64_t end) {
    SlabSorter<Entry> sorter(histogram.slabs, source.last_duplicate_wins);
    for (int64_t slab = begin; slab < end; ++slab) {
      kept[slab] = sorter.Sort({entries + starts[slab], entries + starts[slab + 1]});
    }
  });

  const int64_t size = std::reduce(kept.begin(), kept.end());
  if (size < source.size) {
    // In place, as a second buffer would raise the load's peak by half.
    Entry* next = entries;
    for (uint32_t slab = 0; slab < histogram.slabs; next += kept[slab++])
      std::memmove(next, entries + starts[slab], kept[slab] * sizeof(Entry));
    ReleasePages(buffer, size * sizeof(Entry));
    buffer = buffer.Part(0, size * sizeof(Entry));
  }
  return Table{coder, histogram.narrow, size, source.size - size, buffer};
}

}  // namespace

KeyCoder RandomKeyCoder() {
  std::random_device random;
  return {random(), random()};
}

absl::StatusOr<Table> BuildTable(const TableSource& source, KeyCoder coder) {
  if (source.size > kMaxTableKeys) {
    return Invalid("the table has ", source.size, " keys; the limit is ", kMaxTableKeys);
  }
  const Histogram histogram = CountSlabs(source, coder);
  return WithEntryType(histogram.narrow, [&]<typename Entry>(Entry) {
    return Build<Entry>(source, coder, histogram);
  });
}

}  // namespace fenc
