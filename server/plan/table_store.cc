#include "server/plan/table_store.h"

#include <algorithm>
#include <cstring>

#include "kernels/core/status_macros.h"
#include "kernels/core/text.h"
#include "kernels/table/text_table.h"

namespace fenc {
namespace {

bool Same(const Tensor& a, const Tensor& b) {
  if (a.type != b.type) return false;
  if (a.type.dtype == DType::kString) {
    return std::ranges::equal(a.values<Text>(), b.values<Text>(), {}, ViewOf, ViewOf);
  }
  return a.size() == 0 || std::memcmp(a.data.data(), b.data.data(), a.data.size()) == 0;
}

}  // namespace

absl::StatusOr<Table> TableStore::Add(const Tensor& keys, const Tensor& values) {
  if (keys.size() != values.size())
    return Invalid("it has ", keys.size(), " keys but ", values.size(), " values");
  for (const Stored& stored : stored_) {
    if (Same(stored.keys, keys) && Same(stored.values, values)) return stored.table;
  }
  const TableSource source{keys.type.dtype,    values.type.dtype, keys.data.data(),
                           values.data.data(), keys.size(),       last_duplicate_wins_};
  FENC_ASSIGN_OR_RETURN(
      Table table, source.key_type == DType::kString ? BuildTextTable(source) : BuildTable(source));
  stored_.push_back({keys, values, table});
  return table;
}

}  // namespace fenc
