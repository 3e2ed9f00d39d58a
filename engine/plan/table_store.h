// Builds a model's tables, and keeps one copy of those that are equal.
#pragma once

#include <cstddef>
#include <optional>
#include <unordered_map>

#include <absl/status/statusor.h>

#include "engine/graph/literal.h"
#include "kernels/core/word.h"
#include "kernels/table/table.h"

namespace fenc {

class TableStore {
 public:
  struct Added {
    Table table;
    bool is_new = false;  // Or else it shares its memory with an equal table that came earlier.
  };

  explicit TableStore(bool last_duplicate_wins) : last_duplicate_wins_(last_duplicate_wins) {}

  absl::StatusOr<Added> Add(const Literal& keys, const Literal& values);

 private:
  struct Stored {
    Literal keys;
    Literal values;
    Table table;
  };

  bool last_duplicate_wins_;
  std::unordered_multimap<size_t, Stored> hashed_;  // By a hash of their keys and values.
  // Hashing a large table takes long, so the first of each size waits here until there is a second.
  std::unordered_map<int64_t, std::optional<Stored>> first_of_size_;
};

// A key that a table of numbers lacks, and that requests are unlikely to hold. It is of `key_type`
// if that is a float's, and otherwise an INT64.
Word AbsentKey(const Table& table, DataType key_type);

}  // namespace fenc
