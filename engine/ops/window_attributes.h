// The attributes that place a sliding window: kernel, strides, dilations, padding and rounding.
#pragma once

#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "engine/ops/attributes.h"
#include "kernels/core/convolve_step.h"

namespace fenc {

struct WindowAttributes {
  enum class AutoPad { kNotSet, kSameUpper, kSameLower, kValid };

  // Small enough that no window arithmetic overflows.
  static constexpr int64_t kLargest = 1 << 24;

  // An absent list is all `least`, which is the default of strides, dilations and pads alike.
  static absl::StatusOr<std::vector<int64_t>> ReadList(Attributes& attributes,
                                                       const std::string& name, size_t size,
                                                       int64_t least);
  static absl::StatusOr<WindowAttributes> Parse(Attributes& attributes, size_t spatial_axes);

  bool pads_to_same() const {
    return auto_pad == AutoPad::kSameUpper || auto_pad == AutoPad::kSameLower;
  }
  void SharePadding(int64_t total, WindowAxis& axis) const;

  // Settles the padding and the output size of one spatial axis for known sizes.
  absl::StatusOr<WindowAxis> Resolve(int axis, int64_t input, int64_t kernel) const;

  std::vector<WindowAxis> axes;
  AutoPad auto_pad = AutoPad::kNotSet;
  bool ceil_mode = false;
};

}  // namespace fenc
