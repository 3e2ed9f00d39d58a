// Tells whether a shared-memory object has ever been shrunk, even if it has grown again since.
//
// That matters for pinned memory. Shrinking takes pages out of the object, but a GPU goes on using
// the ones that were pinned, while the client now writes to new ones.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include <absl/status/statusor.h>

#include "server/serving/bus_error_guard.h"

namespace fenc {

// It writes a random number into a private copy of one page. Linux discards private copies too when
// it truncates their object, and the number is then gone. The client sees none of this.
class TruncationMarker {
 public:
  // Marks the page that has the byte at `offset`.
  static absl::StatusOr<std::unique_ptr<TruncationMarker>> Place(int file, int64_t offset);

  bool WasTruncated() const { return *mark_ != number_; }

 private:
  TruncationMarker() = default;

  std::shared_ptr<std::byte> page_;
  std::unique_ptr<BusErrorGuard> guard_;
  volatile uint64_t* mark_ = nullptr;
  uint64_t number_ = 0;
};

}  // namespace fenc
