// Builds a model's tables, and keeps one copy of those that are equal.
#pragma once

#include <vector>

#include <absl/status/statusor.h>

#include "kernels/table/table.h"
#include "server/graph/tensor.h"

namespace fenc {

class TableStore {
 public:
  explicit TableStore(bool last_duplicate_wins) : last_duplicate_wins_(last_duplicate_wins) {}

  // Equal keys and values give a table that shares its memory with the earlier one.
  absl::StatusOr<Table> Add(const Tensor& keys, const Tensor& values);

 private:
  struct Stored {
    Tensor keys;
    Tensor values;
    Table table;
  };

  bool last_duplicate_wins_;
  std::vector<Stored> stored_;
};

}  // namespace fenc
