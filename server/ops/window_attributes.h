// The attributes that place a sliding window: kernel, strides, dilations, padding and rounding.
#pragma once

#include <vector>

#include <absl/status/statusor.h>

#include "kernels/core/window_step.h"
#include "server/ops/attributes.h"

namespace fenc {

class WindowAttributes {
 public:
  static absl::StatusOr<WindowAttributes> Parse(Attributes& attributes);

  int axes() const { return static_cast<int>(axes_.size()); }

  // Settles the padding and the output size of one spatial axis for an input of a known size.
  absl::StatusOr<WindowAxis> Resolve(int axis, int64_t input) const;

 private:
  enum class AutoPad { kNotSet, kSameUpper, kSameLower, kValid };

  std::vector<WindowAxis> axes_;
  AutoPad auto_pad_ = AutoPad::kNotSet;
  bool ceil_mode_ = false;
};

}  // namespace fenc
