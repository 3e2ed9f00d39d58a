// Where work runs, and where data lies.
#pragma once

#include <cstdint>

namespace fenc {

enum class Device : uint8_t { kCpu, kCuda };
inline constexpr Device kDevices[] = {Device::kCpu, Device::kCuda};

constexpr const char* NameOf(Device device) { return device == Device::kCpu ? "cpu" : "cuda"; }

template <typename T>
struct PerDevice {
  T& operator[](Device device) { return device == Device::kCpu ? cpu : cuda; }
  const T& operator[](Device device) const { return device == Device::kCpu ? cpu : cuda; }

  T cpu{};
  T cuda{};
};

// Pageable memory is the host's ordinary kind. Pinned memory is the host's too, but the GPU can
// address it, across its bus.
enum class Memory : uint8_t { kPageable, kPinned, kGpu };

}  // namespace fenc
