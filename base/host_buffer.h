// Owned, uninitialised host memory. Large buffers ask for huge pages.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include <absl/status/statusor.h>

namespace fenc {

// Copies share the memory.
class HostBuffer {
 public:
  HostBuffer() = default;

  // Aligned to a cache line. Running out of memory is RESOURCE_EXHAUSTED.
  static absl::StatusOr<HostBuffer> Allocate(int64_t size);

  // Refers to bytes that `owner` keeps alive.
  static HostBuffer Adopt(const std::shared_ptr<void>& owner, void* data, int64_t size) {
    return {std::shared_ptr<void>(owner, data), size};
  }

  template <typename T>
  static HostBuffer Of(std::vector<T> elements) {
    const auto owner = std::make_shared<std::vector<T>>(std::move(elements));
    return Adopt(owner, static_cast<void*>(owner->data()), std::ssize(*owner) * sizeof(T));
  }

  template <typename T = std::byte>
  T* data() const {
    return static_cast<T*>(memory_.get());
  }
  int64_t size() const { return size_; }
  HostBuffer Part(int64_t offset, int64_t size) const {
    return Adopt(memory_, data() + offset, size);
  }
  std::shared_ptr<std::byte> Share() const { return {memory_, data()}; }

 private:
  HostBuffer(std::shared_ptr<void> memory, int64_t size)
      : memory_(std::move(memory)), size_(size) {}

  std::shared_ptr<void> memory_;
  int64_t size_ = 0;
};

}  // namespace fenc
