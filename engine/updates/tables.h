// The tables of a model that an update can change: its LabelEncoders, CategoryMappers and
// Embeddings, unless they are inside a function or a subgraph.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "engine/graph/graph.h"
#include "engine/updates/changes.h"

namespace fenc {

struct UpdatableTable {
  // Fails unless the changes have this table's types.
  absl::Status Check(const TableChanges& changes) const;
  TableChanges NoChanges() const;

  std::string name;  // Its node's.
  DataType key_type = DataType::kInt64;
  bool has_unsigned_keys = false;  // The model takes UINT64, and the table has their bits as INT64.
  TensorType value_type;           // Of one value: a scalar, or a vector.
  int64_t size = 0;
  int place_in_file = 0;
  std::string keys_attribute;
  std::string values_attribute;
};

std::vector<UpdatableTable> UpdatableTablesOf(const Graph& graph);

// NOT_FOUND lists the tables that there are.
absl::StatusOr<const UpdatableTable*> FindTable(std::span<const UpdatableTable> tables,
                                                const std::string& name);

Entries EntriesOf(const UpdatableTable& table, const Graph& graph);

// Makes these changes, which have been checked, to the graph's own lists of keys and values.
absl::Status FoldChanges(std::span<const TableChanges* const> changes,
                         std::span<UpdatableTable> tables, Graph& graph);

}  // namespace fenc
