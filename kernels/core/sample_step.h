// GridSample on channels-last images: the step, and what each output pixel is.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <utility>

#include "base/data_type.h"
#include "kernels/core/pack.h"
#include "kernels/core/pixel_cast.h"

namespace fenc {

// The cubic convolution kernel, at a distance from its centre. Resize uses it too.
template <typename Real>
FENC_HOST_DEVICE Real CubicWeight(Real distance, Real a) {
  const Real x = std::fabs(distance);
  if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? ((a * x - 5 * a) * x + 8 * a) * x - 4 * a : 0;
}

template <typename Real, int kCount>
struct SampleTaps {
  int32_t places[kCount];  // -1 where the tap reads zero.
  Real weights[kCount];
};

// The inputs are the images and the grid, which has the images' type or the one that they are
// computed in.
struct SampleStep {
  enum class Padding : uint8_t { kZeros, kBorder, kReflection };

  // Brings a coordinate or a whole position inside the image, unless the padding is zeros.
  template <typename Real>
  FENC_HOST_DEVICE Real Bound(Real x, int32_t size) const {
    if (padding == Padding::kZeros) return x;
    const Real low = align_corners ? 0 : Real{-0.5};
    const Real span = static_cast<Real>(align_corners ? size - 1 : size);
    if (padding == Padding::kReflection && span > 0 && (x < low || x > low + span)) {
      const Real phase = std::fmod(std::fabs(x - low), 2 * span);
      x = low + (phase <= span ? phase : 2 * span - phase);
    }
    return std::min(std::max(x, Real{0}), static_cast<Real>(size - 1));
  }

  template <int kCount, typename Real>
  FENC_HOST_DEVICE SampleTaps<Real, kCount> TapsAt(Real given, int32_t size) const {
    constexpr Real kFar = 1 << 30;
    Real x = align_corners ? (given + 1) / 2 * static_cast<Real>(size - 1)
                           : ((given + 1) * static_cast<Real>(size) - 1) / 2;
    x = x >= -kFar ? (x < kFar ? x : kFar) : -kFar;  // NaN is far to the left.
    if (kCount < 4) x = Bound(x, size);
    const Real first = kCount == 1 ? std::rint(x) : std::floor(x) - (kCount == 4 ? 1 : 0);
    SampleTaps<Real, kCount> result;
    for (int i = 0; i < kCount; ++i) {
      const Real at = first + static_cast<Real>(i);
      const auto place = static_cast<int32_t>(kCount == 4 ? Bound(at, size) : at);
      const Real distance = x - std::floor(x) - static_cast<Real>(kCount == 4 ? i - 1 : i);
      result.places[i] = place >= 0 && place < size ? place : -1;
      result.weights[i] = kCount == 1   ? 1
                          : kCount == 2 ? 1 - std::fabs(distance)
                                        : CubicWeight(distance, Real{-0.75});
    }
    return result;
  }

  // Makes every `step`th pack of kWidth channels of an output pixel, from the pack `begin`.
  template <int kAxes, int kCount, int kWidth = 1, typename T, typename Real = ComputeType<T>>
  FENC_HOST_DEVICE void Sample(const T* __restrict input, const void* __restrict grid,
                               int32_t pixel, int32_t begin, int32_t step,
                               T* __restrict output) const {
    constexpr int kCorners = kAxes == 1 ? kCount : kCount * kCount * (kAxes == 3 ? kCount : 1);
    SampleTaps<Real, kCount> along[kAxes];
    // The grid lists the innermost axis first.
    for (int axis = 0; axis < kAxes; ++axis) {
      const int32_t place = pixel * kAxes + kAxes - 1 - axis;
      const Real given = grid_type == type ? FromPixel(static_cast<const T*>(grid)[place])
                                           : static_cast<const Real*>(grid)[place];
      along[axis] = TapsAt<kCount>(given, sizes[axis]);
    }
    int32_t offsets[kCorners];
    Real weights[kCorners];
    for (int corner = 0; corner < kCorners; ++corner) {
      int32_t place = pixel / output_pixels;
      bool inside = true;
      weights[corner] = 1;
      for (int axis = 0, rest = corner; axis < kAxes; ++axis, rest /= kCount) {
        inside &= along[axis].places[rest % kCount] >= 0;
        place = place * sizes[axis] + std::max(along[axis].places[rest % kCount], 0);
        weights[corner] *= along[axis].weights[rest % kCount];
      }
      offsets[corner] = inside ? place * channels : -1;
    }
    using Channels = Pack<T, kWidth>;
    for (int32_t channel = begin * kWidth; channel < channels; channel += step * kWidth) {
      Real totals[kWidth];
      for (Real& total : totals) total = -Real{0};
      for (int corner = 0; corner < kCorners; ++corner) {
        const Channels read =
            offsets[corner] < 0 ? Channels{} : Channels::At(input + offsets[corner] + channel);
        for (int i = 0; i < kWidth; ++i) totals[i] += FromPixel(read.values[i]) * weights[corner];
      }
      Channels rounded;
      for (int i = 0; i < kWidth; ++i) rounded.values[i] = ToPixel<T>(totals[i]);
      Channels::At(output + pixel * channels + channel) = rounded;
    }
  }

  DataType type = DataType::kFp32;
  DataType grid_type = DataType::kFp32;
  Padding padding = Padding::kZeros;
  bool align_corners = false;
  int32_t taps = 2;  // Along each axis: 1 for nearest, 2 for linear, 4 for cubic.
  int32_t axes = 2;
  int32_t images = 0;
  int32_t channels = 0;
  int32_t output_pixels = 0;  // Of one image.
  std::array<int32_t, 3> sizes{};
};

// Calls visit(T{}, axes, taps), the last two as integral constants.
template <typename Visit>
void WithSampler(const SampleStep& step, Visit&& visit) {
  const auto among = []<int kA, int kB, int kC>(std::integer_sequence<int, kA, kB, kC>, int value,
                                                auto&& then) {
    if (value == kA) return then(std::integral_constant<int, kA>{});
    if (value == kB) return then(std::integral_constant<int, kB>{});
    return then(std::integral_constant<int, kC>{});
  };
  WithFloatType(step.type, [&](auto t) {
    among(std::integer_sequence<int, 1, 2, 3>{}, step.axes, [&](auto axes) {
      among(std::integer_sequence<int, 1, 2, 4>{}, step.taps,
            [&](auto taps) { visit(t, axes, taps); });
    });
  });
}

}  // namespace fenc
