#include "engine/ops/window_attributes.h"

#include <algorithm>

#include "base/checked.h"
#include "base/status.h"

namespace fenc {

absl::StatusOr<std::vector<int64_t>> WindowAttributes::ReadList(Attributes& attributes,
                                                                const std::string& name,
                                                                size_t size, int64_t least) {
  std::vector<int64_t> list = attributes.Ints(name).value_or(std::vector<int64_t>(size, least));
  if (list.size() != size) return Invalid(name, " has ", list.size(), " values; expected ", size);
  for (const int64_t value : list) {
    if (value < least || value > kLargest) {
      return Invalid(name, " holds ", value, "; expected ", least, " to ", kLargest);
    }
  }
  return list;
}

absl::StatusOr<WindowAttributes> WindowAttributes::Parse(Attributes& attributes,
                                                         size_t spatial_axes) {
  FENC_ASSIGN_OR_RETURN(const auto kernel, ReadList(attributes, "kernel_shape", spatial_axes, 1));
  FENC_ASSIGN_OR_RETURN(const auto strides, ReadList(attributes, "strides", spatial_axes, 1));
  FENC_ASSIGN_OR_RETURN(const auto dilations, ReadList(attributes, "dilations", spatial_axes, 1));
  FENC_ASSIGN_OR_RETURN(const auto pads, ReadList(attributes, "pads", 2 * spatial_axes, 0));

  WindowAttributes window;
  window.auto_pad = static_cast<AutoPad>(
      attributes.Choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"}));
  if (window.auto_pad != AutoPad::kNotSet && std::ranges::max(pads) > 0) {
    return Invalid("it has both auto_pad and pads; keep one");
  }
  for (size_t i = 0; i < spatial_axes; ++i) {
    window.axes.push_back({.kernel = kernel[i],
                           .stride = strides[i],
                           .dilation = dilations[i],
                           .pad_begin = pads[i],
                           .pad_end = pads[spatial_axes + i]});
  }
  return window;
}

void WindowAttributes::SharePadding(int64_t total, WindowAxis& axis) const {
  total = std::max<int64_t>(total, 0);
  axis.pad_begin = auto_pad == AutoPad::kSameUpper ? total / 2 : total - total / 2;
  axis.pad_end = total - axis.pad_begin;
}

absl::StatusOr<WindowAxis> WindowAttributes::Resolve(int axis, int64_t input,
                                                     int64_t kernel) const {
  WindowAxis result = axes[axis];
  result.input = input;
  result.kernel = kernel;
  if (pads_to_same()) {
    result.output = CeilDiv(input, result.stride);
    SharePadding((result.output - 1) * result.stride + result.extent() - input, result);
    return result;
  }

  // With auto_pad, the standard's two formulas give the same size.
  const bool rounds_up = ceil_mode && auto_pad == AutoPad::kNotSet;
  const int64_t padded = input + result.pad_begin + result.pad_end;
  const int64_t last_start = padded - result.extent() + (rounds_up ? result.stride - 1 : 0);
  if (last_start < 0) {
    return Invalid("spatial axis ", axis, " has the size ", padded,
                   " with its padding, which is less than the window's ", result.extent());
  }
  result.output = last_start / result.stride + 1;
  if (rounds_up) {
    // A window that would start in the end padding is dropped.
    result.output = std::min(result.output, CeilDiv(input + result.pad_begin, result.stride));
  }
  return result;
}

}  // namespace fenc
