// The changes to a table since its index was built, as flat bytes that lookups consult beside it.
// Building one costs as much as its own keys, whatever the size of the table.
#pragma once

#include <cstddef>
#include <cstdint>

#include <absl/status/statusor.h>

#include "kernels/table/index.h"

namespace fenc {

class DeltaIndex {
 public:
  // `base` is the table's index, on any device: only its seeds are read. `set` has keys with their
  // new values, and no key is among both those and the `deleted` ones. `vectors` are for a table
  // whose values are positions of vectors.
  static absl::StatusOr<DeltaIndex> Build(const TableView& base, const TableSource& set,
                                          const void* deleted, int64_t deleted_count,
                                          const HostBuffer& vectors);

  int64_t bytes() const;

  // Writes it to `image`, which has bytes(), as it must be to work at `address` on some device.
  // Gives `base` with the delta there.
  TableView Place(TableView base, std::byte* image, const std::byte* address) const;

 private:
  Index index_;
  int64_t deleted_mark_ = 0;
  HostBuffer filter_;
  HostBuffer vectors_;
};

}  // namespace fenc
