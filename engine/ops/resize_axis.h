// Where Resize's output positions lie in its input along one axis, and what they read there.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/ops/filter_builder.h"

namespace fenc {

struct ResizeMethod {
  enum class Mode : uint8_t { kNearest, kLinear, kCubic };
  enum class Transform : uint8_t {
    kHalfPixel,
    kHalfPixelSymmetric,
    kPytorchHalfPixel,
    kAlignCorners,
    kAsymmetric,
    kHalfPixelForNearest,
    kCrop,
  };
  // The last is opset 10's, which has no attribute: up along an axis that shrinks, else down.
  enum class Rounding : uint8_t { kHalfDown, kHalfUp, kDown, kUp, kUpIfShrinking };

  Mode mode = Mode::kNearest;
  Transform transform = Transform::kHalfPixel;
  Rounding rounding = Rounding::kHalfDown;
  bool antialias = false;
  bool exclude_outside = false;
  double cubic_coefficient = 0;
};

struct ResizeAxis {
  bool changes() const {
    return length != static_cast<double>(input) || roi_start != 0 || roi_end != 1;
  }
  int64_t MaxTaps(const ResizeMethod& method) const;

  // For nearest: an input position for each output one, or -1 outside the region of interest.
  std::vector<int64_t> Nearest(const ResizeMethod& method) const;
  // Fills MaxTaps weights, and gives the input position of the first. Nothing outside that region.
  std::optional<int64_t> WeightsAt(const ResizeMethod& method, int64_t position,
                                   std::span<double> weights) const;
  Windows Interpolate(const ResizeMethod& method) const;

  int axis = 0;
  int64_t input = 0;
  int64_t output = 0;
  double length = 0;  // The output's size before rounding to a whole number.
  bool from_scale = false;
  double roi_start = 0;
  double roi_end = 1;
};

}  // namespace fenc
