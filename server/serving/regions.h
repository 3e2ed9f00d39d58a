// The shared-memory regions that clients have registered, by name.
#pragma once

#include <cstdint>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "server/serving/region.h"

namespace fenc {

struct SharedMemoryOptions {
  bool allowed = false;
  int64_t max_bytes = int64_t{16} << 30;
};

// Safe for any number of threads. Both kinds of region share one set of names.
class Regions {
 public:
  enum class Kind : uint8_t { kSystem, kCuda };
  using Listing = std::map<std::string, std::shared_ptr<const Region>>;

  Regions(const SharedMemoryOptions& options, Backends backends)
      : options_(options), backends_(std::move(backends)) {}

  bool Offers(Kind kind) const {
    return options_.allowed && (kind == Kind::kSystem || backends_.cuda != nullptr);
  }

  absl::Status RegisterSystem(const std::string& name, const std::string& key, uint64_t offset,
                              uint64_t size);
  absl::Status RegisterCuda(const std::string& name, const std::string& handle, int64_t device_id,
                            uint64_t size);

  // In these two, an empty name means every region of the kind.
  absl::StatusOr<Listing> List(Kind kind, const std::string& name) const;
  // It waits for the requests that use them, so that the client may then free the memory.
  absl::Status Unregister(Kind kind, const std::string& name);

  absl::StatusOr<std::shared_ptr<const Region>> Find(const std::string& name) const;

 private:
  // Unmapping may wait for the whole GPU, so it is not left to a region's last request.
  struct Entry {
    Kind kind() const { return owned->memory == Memory::kGpu ? Kind::kCuda : Kind::kSystem; }

    std::unique_ptr<Region> owned;
    std::shared_ptr<const Region> lent;
    std::future<void> returned;
  };

  absl::Status CheckAllowed() const;
  absl::Status CheckRoom(const std::string& name, uint64_t size) const;
  absl::Status Register(const std::string& name, uint64_t size,
                        absl::FunctionRef<absl::StatusOr<std::unique_ptr<Region>>()> open);

  const SharedMemoryOptions options_;
  const Backends backends_;
  std::mutex register_mutex_;  // So that what is checked still holds after a slow opening.
  mutable std::shared_mutex mutex_;
  std::map<std::string, Entry> entries_;
  int64_t bytes_ = 0;
};

}  // namespace fenc
