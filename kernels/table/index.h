// A lookup index as flat bytes, ready to be read on the host or copied to a GPU.
#pragma once

#include <cstdint>

#include <absl/status/statusor.h>

#include "base/device.h"
#include "base/host_buffer.h"
#include "kernels/core/table_view.h"
#include "kernels/table/table.h"

namespace fenc {

struct Index {
  int64_t bytes() const { return entries.size() + metadata.size() + texts.size(); }

  TableView view;  // Points into the buffers below.
  HostBuffer entries;
  HostBuffer metadata;
  HostBuffer texts;  // The records of a table with string keys.
};

// A table that cannot be hashed gets the sorted index, and `view.kind` says so. That is the empty
// table, or one whose keys were chosen with knowledge of its coder. Either device can read any
// index, but it is laid out to be fastest on `reader`.
absl::StatusOr<Index> BuildIndex(const Table& table, IndexKind kind, Device reader);

}  // namespace fenc
