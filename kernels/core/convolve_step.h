// Convolution and its transpose, on channels-last images.
#pragma once

#include <array>
#include <compare>
#include <cstdint>

#include "base/checked.h"
#include "base/data_type.h"
#include "kernels/core/half.h"

namespace fenc {

struct WindowAxis {
  auto operator<=>(const WindowAxis&) const = default;
  FENC_HOST_DEVICE int64_t extent() const { return (kernel - 1) * dilation + 1; }

  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;
};

// The inputs are the images, the weights and perhaps a bias. Images of fewer than three axes have
// leading axes of one. The weights are ONNX's, with their second axis moved last.
struct ConvolveStep {
  auto operator<=>(const ConvolveStep&) const = default;
  // Where an output position's tap lies in the input, or -1.
  FENC_HOST_DEVICE int64_t Source(const WindowAxis& axis, int64_t position, int64_t tap) const {
    int64_t source = position * axis.stride - axis.pad_begin + tap * axis.dilation;
    if (transposed) {
      const int64_t spread = position + axis.pad_begin - tap * axis.dilation;
      source = spread % axis.stride == 0 ? spread / axis.stride : -1;
    }
    return source >= 0 && source < axis.input ? source : -1;
  }

  // `from` and `to` count channels within the group.
  FENC_HOST_DEVICE int64_t WeightAt(int64_t group, int64_t tap, int64_t from, int64_t to) const {
    return transposed ? ((group * group_inputs + from) * taps() + tap) * group_outputs + to
                      : ((group * group_outputs + to) * taps() + tap) * group_inputs + from;
  }

  // Calls visit(tap, input pixel) for each tap of an output pixel that lies inside the input.
  template <typename Visit>
  FENC_HOST_DEVICE void ForEachTap(int32_t pixel, Visit&& visit) const {
    const auto take = [&](const WindowAxis& axis) {
      const int32_t position = pixel % static_cast<int32_t>(axis.output);
      pixel /= static_cast<int32_t>(axis.output);
      return position;
    };
    const int32_t x = take(axes[2]);
    const int32_t y = take(axes[1]);
    const int32_t z = take(axes[0]);
    for (int64_t i = 0; i < axes[0].kernel; ++i) {
      const int64_t layer = Source(axes[0], z, i);
      for (int64_t j = 0; layer >= 0 && j < axes[1].kernel; ++j) {
        const int64_t row = Source(axes[1], y, j);
        for (int64_t k = 0; row >= 0 && k < axes[2].kernel; ++k) {
          const int64_t column = Source(axes[2], x, k);
          if (column < 0) continue;
          visit((i * axes[1].kernel + j) * axes[2].kernel + k,
                ((pixel * axes[0].input + layer) * axes[1].input + row) * axes[2].input + column);
        }
      }
    }
  }

  FENC_HOST_DEVICE int64_t taps() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
  FENC_HOST_DEVICE int64_t input_channels() const { return groups * group_inputs; }
  FENC_HOST_DEVICE int64_t output_channels() const { return groups * group_outputs; }
  FENC_HOST_DEVICE int64_t output_pixels() const {
    return images * axes[0].output * axes[1].output * axes[2].output;
  }
  // The size of the weights as convolve_few_channels.cuh reads them: FP32, with each group's output
  // channels padded to a multiple of four.
  int64_t ArrangedWeightBytes() const {
    return taps() * input_channels() * RoundUp(group_outputs, 4) * 4;
  }

  DataType type = DataType::kFp32;
  bool transposed = false;
  bool has_bias = false;
  bool by_cudnn = false;
  int64_t images = 0;
  int64_t groups = 1;
  int64_t group_inputs = 0;
  int64_t group_outputs = 0;
  int64_t workspace_bytes = 0;  // For the arranged weights, or for cuDNN.
  std::array<WindowAxis, 3> axes;
};

}  // namespace fenc
