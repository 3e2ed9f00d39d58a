// A table's distinct entries in code order: what both indexes are built from.
#pragma once

#include <cstdint>
#include <span>

#include <absl/status/statusor.h>

#include "base/data_type.h"
#include "base/host_buffer.h"
#include "kernels/core/key.h"

namespace fenc {

// Positions in an index are 32-bit, and so are sums of two of them.
inline constexpr int64_t kMaxTableKeys = 2'000'000'000;

// Keys and values as a model lists them. Both types must be lookup types.
struct TableSource {
  DataType key_type = DataType::kInt64;
  DataType value_type = DataType::kInt64;
  const void* keys = nullptr;
  const void* values = nullptr;
  int64_t size = 0;
  bool last_duplicate_wins = false;
};

struct Table {
  template <typename Entry>
  std::span<const Entry> Entries() const {
    return {entries.data<Entry>(), static_cast<size_t>(size)};
  }

  KeyCoder coder;
  bool narrow = false;  // NarrowEntry or WideEntry.
  int64_t size = 0;
  int64_t duplicates = 0;  // Entries of the source that were dropped.
  HostBuffer entries;
  // For string keys; see text_table.h.
  bool packs_text = false;
  uint64_t text_seed = 0;
  HostBuffer texts;
};

// With seeds that nobody can know in advance, no list of keys can be made to collide.
KeyCoder RandomKeyCoder();

// For numeric keys.
absl::StatusOr<Table> BuildTable(const TableSource& source, KeyCoder coder = RandomKeyCoder());

}  // namespace fenc
