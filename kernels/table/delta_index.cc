#include "kernels/table/delta_index.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <vector>

#include "base/checked.h"
#include "base/status.h"
#include "kernels/core/find.h"
#include "kernels/table/text_table.h"

namespace fenc {
namespace {

constexpr int64_t kAlignment = 256;

// A word that none of these is, and nor is the next one up. It fits in 32 bits, so that narrow
// entries stay narrow.
int64_t UnusedPair(std::span<const Word> values) {
  std::vector<bool> used(values.size() + 1);
  for (const Word value : values) {
    const uint64_t pair = (static_cast<uint64_t>(value) - static_cast<uint64_t>(INT32_MIN)) / 2;
    if (pair < used.size()) used[pair] = true;
  }
  return INT32_MIN + 2 * (std::ranges::find(used, false) - used.begin());
}

HostBuffer FilterOf(const TableView& base, DataType key_type, std::span<const Word> keys) {
  std::vector<uint32_t> words(keys.size() + 1);
  const CodeFilter filter{.size = static_cast<uint32_t>(words.size())};
  for (const Word key : keys) {
    const Word number = key_type == DataType::kBytes ? NumberOf(base, RefOf(TextOfWord(key))) : key;
    const uint32_t top = TopOf(base.coder.Code(number));
    words[filter.PlaceOf(top)] |= CodeFilter::BitsOf(top);
  }
  return HostBuffer::Of(std::move(words));
}

}  // namespace

absl::StatusOr<DeltaIndex> DeltaIndex::Build(const TableView& base, const TableSource& set,
                                             const void* deleted, int64_t deleted_count,
                                             const HostBuffer& vectors) {
  const DataType key_type = set.key_type;
  std::vector<Word> keys(set.size + deleted_count);
  for (int64_t i = 0; i < std::ssize(keys); ++i) {
    keys[i] =
        CanonicalKeyOfWord(key_type, i < set.size ? LoadWord(key_type, set.keys, i)
                                                  : LoadWord(key_type, deleted, i - set.size));
  }
  std::vector<Word> values(set.size);
  WithValueBits(set.value_type, [&]<typename Bits>(Bits) {
    for (int64_t i = 0; i < set.size; ++i) {
      Bits bits = 0;
      std::memcpy(&bits, static_cast<const Bits*>(set.values) + i, sizeof(bits));
      values[i] = bits;
    }
  });
  DeltaIndex delta;
  delta.deleted_mark_ = UnusedPair(values);
  values.resize(keys.size(), delta.deleted_mark_);
  const TableSource all{.keys = keys.data(), .values = values.data(), .size = std::ssize(keys)};
  FENC_ASSIGN_OR_RETURN(const Table table,
                        key_type == DataType::kBytes ? BuildTextTable(all) : BuildTable(all));
  // Both devices read this one.
  FENC_ASSIGN_OR_RETURN(delta.index_, BuildIndex(table, IndexKind::kSorted, Device::kCuda));
  delta.filter_ = FilterOf(base, key_type, keys);
  delta.vectors_ = vectors;
  return delta;
}

int64_t DeltaIndex::bytes() const {
  int64_t total = RoundUp(sizeof(TableDelta), kAlignment);
  for (const HostBuffer* part :
       {&index_.entries, &index_.metadata, &index_.texts, &filter_, &vectors_})
    total += RoundUp(part->size(), kAlignment);
  return total;
}

TableView DeltaIndex::Place(TableView base, std::byte* image, const std::byte* address) const {
  int64_t used = RoundUp(sizeof(TableDelta), kAlignment);
  const auto place = [&](const HostBuffer& part) {
    std::copy_n(part.data(), part.size(), image + used);
    const int64_t offset = std::exchange(used, used + RoundUp(part.size(), kAlignment));
    return part.size() > 0 ? address + offset : nullptr;
  };
  TableDelta delta{index_.view, deleted_mark_, deleted_mark_ + 1};
  delta.index.entries = place(index_.entries);
  delta.index.metadata = place(index_.metadata);
  delta.index.texts = place(index_.texts);
  std::memcpy(image, &delta, sizeof(delta));
  base.delta = reinterpret_cast<const TableDelta*>(address);
  base.changed = {reinterpret_cast<const uint32_t*>(place(filter_)),
                  static_cast<uint32_t>(filter_.size() / sizeof(uint32_t))};
  base.added_vectors = place(vectors_);
  return base;
}

}  // namespace fenc
