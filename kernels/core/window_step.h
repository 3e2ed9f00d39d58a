// Pooling over channels-last images: the step, and what each output element is.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/core/checked.h"
#include "kernels/core/dtype.h"
#include "kernels/core/host_device.h"
#include "kernels/core/reducer.h"

namespace fenc {

// The part of one window that lies inside the input, along one axis.
struct Taps {
  int64_t first;
  int64_t count;
  int64_t divisor;  // What this axis contributes to the divisor of a mean.
};

struct WindowAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;

  FENC_HOST_DEVICE Taps TapsAt(int64_t position, bool count_padding) const {
    const int64_t start = position * stride - pad_begin;
    const int64_t skipped = TapsWithin(-start);
    const int64_t count = TapsWithin(input - start) - skipped;
    const int64_t counted = count_padding ? TapsWithin(input + pad_end - start) : count;
    return {start + skipped * dilation, count, std::max<int64_t>(counted, 1)};
  }

  // How many taps lie less than `distance` from the window's start.
  FENC_HOST_DEVICE int64_t TapsWithin(int64_t distance) const {
    if (distance <= 0) return 0;
    return std::min(kernel, dilation == 1 ? distance : CeilDiv(distance, dilation));
  }
};

// Input [images, depth, height, width, channels]. Images of fewer axes have leading axes of one.
// NCHW data is N * C images of one channel.
struct WindowStep {
  enum class Indices : uint8_t { kNone, kRowMajor, kColumnMajor };

  DType type = DType::kFloat32;
  Reducer reducer = Reducer::kMax;
  bool count_padding = false;
  Indices indices = Indices::kNone;  // A second output: where each maximum is, in NCHW order.
  int64_t images = 0;
  int64_t channels = 0;
  std::array<WindowAxis, 3> axes;

  FENC_HOST_DEVICE int64_t InputPixels() const {
    return axes[0].input * axes[1].input * axes[2].input;
  }
  FENC_HOST_DEVICE int64_t OutputElements() const {
    return images * axes[0].output * axes[1].output * axes[2].output * channels;
  }
};

// The window of one output element.
class Window {
 public:
  // `Index` may be 32-bit where the output fits, which makes the divisions cheap.
  template <typename Index>
  FENC_HOST_DEVICE Window(const WindowStep& step, Index element) : step_(step) {
    const auto take = [&](int64_t size) {
      const Index digit = element % static_cast<Index>(size);
      element /= static_cast<Index>(size);
      return digit;
    };
    channel_ = take(step.channels);
    x_ = step.axes[2].TapsAt(take(step.axes[2].output), step.count_padding);
    y_ = step.axes[1].TapsAt(take(step.axes[1].output), step.count_padding);
    z_ = step.axes[0].TapsAt(take(step.axes[0].output), step.count_padding);
    image_ = element;
  }

  // Columns are reduced first, as the CPU's row-wise kernel does, so that both round alike.
  template <typename Op>
  FENC_HOST_DEVICE typename Op::Element Pool(const typename Op::Element* input) const {
    auto total = Op::Start();
    for (int64_t k = 0; k < x_.count; ++k) {
      auto column = Op::Start();
      for (int64_t i = 0; i < z_.count; ++i) {
        for (int64_t j = 0; j < y_.count; ++j) {
          column = Op::Join(column, Op::Read(input[Offset(i, j, k)]));
        }
      }
      total = Op::Join(total, column);
    }
    return Op::Finish(total, Divisor(z_, y_, x_));
  }

  // The NCHW position of the first maximum, or -1 for a window that holds only padding.
  template <typename T>
  FENC_HOST_DEVICE int64_t IndexOfMax(const T* input) const {
    auto best = MaxOf<T>::Start();
    int64_t index = -1;
    for (int64_t i = 0; i < z_.count; ++i) {
      for (int64_t j = 0; j < y_.count; ++j) {
        for (int64_t k = 0; k < x_.count; ++k) {
          const auto value = MaxOf<T>::Read(input[Offset(i, j, k)]);
          if (index >= 0 && !MaxOf<T>::Beats(value, best)) continue;
          best = value;
          index = (image_ * step_.channels + channel_) * step_.InputPixels() +
                  Pixel(i, j, k, step_.indices == WindowStep::Indices::kColumnMajor);
        }
      }
    }
    return index;
  }

  // In floating point, as three huge padded windows may overflow an integer.
  static FENC_HOST_DEVICE float Divisor(const Taps& z, const Taps& y, const Taps& x) {
    return static_cast<float>(z.divisor) * static_cast<float>(y.divisor) *
           static_cast<float>(x.divisor);
  }

 private:
  FENC_HOST_DEVICE int64_t Pixel(int64_t i, int64_t j, int64_t k, bool column_major) const {
    const auto& [depth, height, width] = step_.axes;
    const int64_t z = z_.first + i * depth.dilation;
    const int64_t y = y_.first + j * height.dilation;
    const int64_t x = x_.first + k * width.dilation;
    return column_major ? (x * height.input + y) * depth.input + z
                        : (z * height.input + y) * width.input + x;
  }

  FENC_HOST_DEVICE int64_t Offset(int64_t i, int64_t j, int64_t k) const {
    return (image_ * step_.InputPixels() + Pixel(i, j, k, false)) * step_.channels + channel_;
  }

  const WindowStep& step_;
  int64_t image_;
  int64_t channel_;
  Taps z_;
  Taps y_;
  Taps x_;
};

}  // namespace fenc
