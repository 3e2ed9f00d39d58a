// Survives SIGBUS in a mapping whose object a client can shrink at any moment.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include <absl/status/statusor.h>

namespace fenc {

// A fault puts private zeros in place of the whole mapping. Whichever thread met it then finishes
// its work on those, and the request is failed afterwards.
class BusErrorGuard {
 public:
  static constexpr int kMaxMappings = 8192;

  // The guard must go before its mapping does.
  static absl::StatusOr<std::unique_ptr<BusErrorGuard>> Watch(std::byte* start, int64_t size);

  BusErrorGuard(const BusErrorGuard&) = delete;
  BusErrorGuard& operator=(const BusErrorGuard&) = delete;
  ~BusErrorGuard();

  bool IsIntact() const;

 private:
  explicit BusErrorGuard(int slot) : slot_(slot) {}

  const int slot_;
};

}  // namespace fenc
