// Memory that a client and a server on one machine both map, so that tensors skip the socket.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include <absl/status/statusor.h>
#include <absl/types/span.h>

#include "client/model.h"

namespace fenc::client {

// A POSIX shared-memory object, as a server knows it.
struct SystemRegion {
  std::string name;  // What requests call it. Unique among all the server's clients.
  std::string key;   // What shm_open calls it.
  size_t offset = 0;
  size_t size = 0;
};

// A CUDA allocation, as a server knows it.
struct CudaRegion {
  std::string name;
  int64_t device = 0;
  size_t size = 0;
};

// Bytes of a registered region of either kind.
struct SharedRange {
  std::string region;
  size_t offset = 0;
  size_t size = 0;
};

// A tensor whose data is in a region, in the layout of Tensor::FromRaw.
struct SharedTensor {
  TensorSpec spec;
  SharedRange range;
};

// Owns a POSIX shared-memory object: unmaps and unlinks it when destroyed. Move-only.
class SystemMemory {
 public:
  // Zero-filled, under a key that nothing else has, and open to this user alone.
  static absl::StatusOr<SystemMemory> Create(size_t size);

  absl::Span<char> bytes() const { return {data_.get(), region().size}; }

  // The whole object, named after its key.
  const SystemRegion& region() const { return data_.get_deleter().region; }

  SharedRange Range(size_t offset, size_t size) const { return {region().name, offset, size}; }

 private:
  struct Release {
    void operator()(char* data) const;
    SystemRegion region;
  };

  SystemMemory(char* data, const SystemRegion& region) : data_(data, Release{region}) {}

  std::unique_ptr<char, Release> data_;
};

}  // namespace fenc::client
