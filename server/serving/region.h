// Memory that a client has shared with the server.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include <absl/status/statusor.h>

#include "engine/plan/binding.h"
#include "engine/runtime/backend.h"
#include "server/serving/bus_error_guard.h"
#include "server/serving/truncation_marker.h"

namespace fenc {

// A request holds its regions, so unregistering one cannot unmap it in mid-request.
struct Region {
  // Fails, from then on, once a client has shrunk the object under a system region.
  absl::Status CheckIntact() const;

  // How steps may reach it now. Pinned pages are given up once they are no longer the object's.
  Memory CurrentMemory() const;

  std::string key;  // For a system region, and likewise the inode and the offset.
  uint64_t inode = 0;
  int64_t offset = 0;
  int64_t device_id = 0;  // For a CUDA region.

  std::byte* data = nullptr;
  int64_t size = 0;
  Memory memory = Memory::kPageable;
  std::shared_ptr<Backend> backend;  // One that can copy to and from it.

  // In the order in which they are made.
  DeviceMemory mapping;
  std::unique_ptr<BusErrorGuard> guard;
  std::unique_ptr<TruncationMarker> marker;
  DeviceMemory pin;
};

// Maps part of a POSIX shared-memory object, and pins it if there is a GPU.
absl::StatusOr<std::unique_ptr<Region>> OpenSystemRegion(const std::string& key, int64_t offset,
                                                         int64_t size, const Backends& backends);

absl::StatusOr<std::unique_ptr<Region>> OpenCudaRegion(const std::string& handle, int64_t device_id,
                                                       int64_t size, const Backends& backends);

}  // namespace fenc
