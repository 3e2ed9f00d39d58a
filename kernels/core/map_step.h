// Data movement: a dense output read from a strided view of the input.
#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace fenc {

inline constexpr int kMaxStepAxes = 8;

struct MapAxis {
  int64_t size = 1;
  int64_t stride = 1;  // In the input, in elements.
};

struct MapStep {
  // Drops axes of size one and joins those that are contiguous, leaving at least one.
  static MapStep Of(int element_size, std::span<const MapAxis> axes);

  int64_t Elements() const;

  int element_size = 1;
  int rank = 1;
  std::array<MapAxis, kMaxStepAxes> axes;  // Outermost first.
  int64_t offset = 0;                      // Of the first element, in the input.
};

// Calls visit(T{}) with an unsigned integer of `size` bytes.
template <typename Visit>
void WithBitsOfSize(int size, Visit&& visit) {
  switch (size) {
    case 1:
      return visit(uint8_t{});
    case 2:
      return visit(uint16_t{});
    case 4:
      return visit(uint32_t{});
    default:
      return visit(uint64_t{});
  }
}

}  // namespace fenc
