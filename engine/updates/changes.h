// What an update does to one table, and what several come to together.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "engine/graph/literal.h"

namespace fenc {

struct Entries {
  Literal keys;    // [N]
  Literal values;  // [N], or [N, width] for vectors.
};

struct TableChanges {
  int64_t bytes() const;

  std::string table;
  Entries set;
  Literal deleted;  // Keys. One that the table lacks is passed over.
};

// Of its elements, and of its strings if it has any.
int64_t BytesOf(const Literal& tensor);

// Changes to one table, in order, as one in which no key comes twice.
absl::StatusOr<TableChanges> Combine(std::span<const TableChanges* const> changes);

// The entries that `changes` leaves alone, in their order, and then those that it sets.
absl::StatusOr<Entries> Apply(const TableChanges& changes, const Entries& entries);

// Fails if a key is given two values, or is both set and deleted.
absl::Status CheckUnambiguous(const TableChanges& changes);

}  // namespace fenc
