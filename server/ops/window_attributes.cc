#include "server/ops/window_attributes.h"

#include <algorithm>
#include <string>

#include "kernels/core/checked.h"
#include "kernels/core/status_macros.h"

namespace fenc {
namespace {

// Small enough that no window arithmetic overflows.
constexpr int64_t kLargest = 1 << 24;

// An absent list is all `least`, which is the default of strides, dilations and pads alike.
absl::StatusOr<std::vector<int64_t>> ReadList(Attributes& attributes, const std::string& name,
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

}  // namespace

absl::StatusOr<WindowAttributes> WindowAttributes::Parse(Attributes& attributes) {
  const size_t count = attributes.Ints("kernel_shape").value_or(std::vector<int64_t>{}).size();
  if (count < 1 || count > 3) {
    return Invalid("kernel_shape has ", count, " values; expected 1 to 3");
  }
  FENC_ASSIGN_OR_RETURN(const auto kernel, ReadList(attributes, "kernel_shape", count, 1));
  FENC_ASSIGN_OR_RETURN(const auto strides, ReadList(attributes, "strides", count, 1));
  FENC_ASSIGN_OR_RETURN(const auto dilations, ReadList(attributes, "dilations", count, 1));
  FENC_ASSIGN_OR_RETURN(const auto pads, ReadList(attributes, "pads", 2 * count, 0));

  WindowAttributes window;
  window.auto_pad_ = static_cast<AutoPad>(
      attributes.Choice("auto_pad", {"NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"}));
  if (window.auto_pad_ != AutoPad::kNotSet && std::ranges::max(pads) > 0) {
    return Invalid("it has both auto_pad and pads; keep one");
  }
  // With auto_pad, the standard's two formulas give the same size.
  window.ceil_mode_ = attributes.Flag("ceil_mode") && window.auto_pad_ == AutoPad::kNotSet;
  for (size_t i = 0; i < count; ++i) {
    window.axes_.push_back({.kernel = kernel[i],
                            .stride = strides[i],
                            .dilation = dilations[i],
                            .pad_begin = pads[i],
                            .pad_end = pads[count + i]});
  }
  return window;
}

absl::StatusOr<WindowAxis> WindowAttributes::Resolve(int axis, int64_t input) const {
  WindowAxis result = axes_[axis];
  result.input = input;
  const int64_t extent = (result.kernel - 1) * result.dilation + 1;
  if (auto_pad_ == AutoPad::kSameUpper || auto_pad_ == AutoPad::kSameLower) {
    result.output = CeilDiv(input, result.stride);
    const int64_t pad = std::max<int64_t>((result.output - 1) * result.stride + extent - input, 0);
    result.pad_begin = auto_pad_ == AutoPad::kSameUpper ? pad / 2 : pad - pad / 2;
    result.pad_end = pad - result.pad_begin;
    return result;
  }

  const int64_t padded = input + result.pad_begin + result.pad_end;
  const int64_t travel = padded - extent + (ceil_mode_ ? result.stride - 1 : 0);
  if (travel < 0) {
    return Invalid("spatial axis ", axis, " has the size ", padded,
                   " with its padding, which is less than the window's ", extent);
  }
  result.output = travel / result.stride + 1;
  if (ceil_mode_) {
    // A window that would start in the end padding is dropped.
    result.output = std::min(result.output, CeilDiv(input + result.pad_begin, result.stride));
  }
  return result;
}

}  // namespace fenc
