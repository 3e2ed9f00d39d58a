#include "engine/plan/table_store.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <string_view>
#include <utility>

#include <absl/hash/hash.h>

#include "base/status.h"
#include "base/text.h"
#include "kernels/core/table_view.h"
#include "kernels/table/text_table.h"

namespace fenc {
namespace {

bool Same(const Literal& a, const Literal& b) {
  if (a.type != b.type) return false;
  if (a.type.dtype == DataType::kBytes) {
    return std::ranges::equal(a.values<Text>(), b.values<Text>(), {}, ViewOf, ViewOf);
  }
  return a.size() == 0 || std::memcmp(a.data.data(), b.data.data(), a.data.size()) == 0;
}

size_t HashOf(const Literal& tensor) {
  if (tensor.type.dtype != DataType::kBytes)
    return absl::HashOf(std::string_view(tensor.data.data<char>(), tensor.data.size()));
  size_t hash = 0;
  for (const Text text : tensor.values<Text>()) hash = absl::HashOf(hash, ViewOf(text));
  return hash;
}

size_t HashOf(const Literal& keys, const Literal& values) {
  return absl::HashOf(HashOf(keys), HashOf(values));
}

bool Contains(const Table& table, int64_t canonical_key) {
  return WithEntryType(table.narrow, [&]<typename Entry>(Entry) {
    return std::ranges::binary_search(table.Entries<Entry>(), table.coder.Code(canonical_key), {},
                                      &Entry::code);
  });
}

}  // namespace

absl::StatusOr<TableStore::Added> TableStore::Add(const Literal& keys, const Literal& values) {
  if (keys.size() != values.size())
    return Invalid("it has ", keys.size(), " keys but ", values.size(), " values");
  const auto [first, is_first] = first_of_size_.try_emplace(keys.size());
  if (const std::optional<Stored> earlier = std::exchange(first->second, std::nullopt))
    hashed_.emplace(HashOf(earlier->keys, earlier->values), *earlier);
  const size_t hash = is_first ? 0 : HashOf(keys, values);
  for (auto [next, end] = hashed_.equal_range(hash); next != end; ++next) {
    const Stored& stored = next->second;
    if (Same(stored.keys, keys) && Same(stored.values, values)) return Added{stored.table};
  }
  const TableSource source{keys.type.dtype,    values.type.dtype, keys.data.data(),
                           values.data.data(), keys.size(),       last_duplicate_wins_};
  FENC_ASSIGN_OR_RETURN(Table table, source.key_type == DataType::kBytes ? BuildTextTable(source)
                                                                         : BuildTable(source));
  if (is_first) {
    first->second = {keys, values, table};
  } else {
    hashed_.emplace(hash, Stored{keys, values, table});
  }
  return Added{table, true};
}

// Counts towards zero from just above the type's lowest value.
Word AbsentKey(const Table& table, DataType key_type) {
  Word key = key_type == DataType::kFp32   ? ToWord(std::numeric_limits<float>::lowest())
             : key_type == DataType::kFp64 ? ToWord(std::numeric_limits<double>::lowest())
                                           : INT64_MIN;
  const Word step = IsFloat(key_type) ? -1 : 1;
  key += step;
  while (Contains(table, CanonicalKeyOfWord(key_type, key))) key += step;
  return key;
}

}  // namespace fenc
