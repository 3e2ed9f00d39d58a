// The pointwise arithmetic that image steps do on the way in or out, in FP32.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>

#include "base/data_type.h"
#include "kernels/core/half.h"

namespace fenc {

// The types whose every value is an FP32 value.
constexpr bool IsPixelType(DataType type) {
  return type == DataType::kUint8 || type == DataType::kInt8 || type == DataType::kFp16 ||
         type == DataType::kFp32;
}

struct alignas(8) ScaleBias {
  float scale = 1;
  float bias = -0.0F;  // Adding -0 changes nothing, whereas +0 would turn -0 into +0.
};

// Scales, clamps and rounds, in that order. The product is rounded before the bias is added, so a
// stage gives the very bits of the operators that it stands for.
struct PixelStage {
  enum class Scaling : uint8_t { kNone, kMultiply, kDivide };
  enum class Rounding : uint8_t { kNone, kNearest, kDown, kUp, kToInteger, kToHalf };

  // scale_bias(i) gives the ScaleBias of values[i].
  template <typename ScaleBiasOf>
  FENC_HOST_DEVICE void Apply(float* __restrict values, int count, ScaleBiasOf&& scale_bias) const {
    const auto each = [&](auto function) {
      for (int i = 0; i < count; ++i) values[i] = function(values[i], i);
    };
    if (scaling == Scaling::kMultiply) {
      each([&](float x, int i) { return x * scale_bias(i).scale + scale_bias(i).bias; });
    } else if (scaling == Scaling::kDivide) {
      each([&](float x, int i) { return x / scale_bias(i).scale + scale_bias(i).bias; });
    }
    if (clamps) {
      each([least = low, most = high](float x, int) {
        const float raised = x < least ? least : x;
        return raised > most ? most : raised;
      });
    }
    if (rounding == Rounding::kNone) return;
    if (rounding == Rounding::kNearest) each([](float x, int) { return std::rint(x); });
    if (rounding == Rounding::kDown) each([](float x, int) { return std::floor(x); });
    if (rounding == Rounding::kUp) each([](float x, int) { return std::ceil(x); });
    if (rounding == Rounding::kToHalf)
      each([](float x, int) { return static_cast<float>(Half(x)); });
    if (rounding == Rounding::kToInteger) {
      // The stage clamps too, so only NaN is out of range.
      each(
          [](float x, int) { return static_cast<float>(static_cast<int>(std::isnan(x) ? 0 : x)); });
    }
  }

  Scaling scaling = Scaling::kNone;
  Rounding rounding = Rounding::kNone;
  bool clamps = false;
  float low = -INFINITY;
  float high = INFINITY;
};

// A sequence of PixelStages. Their ScaleBiases are in the step's coefficients, from
// `first_scale_bias` on, by stage and then by channel.
struct PixelOps {
  static constexpr int kMaxStages = 6;

  FENC_HOST_DEVICE const ScaleBias& ScaleBiasAt(const void* coefficients, int stage,
                                                int channel) const {
    return static_cast<const ScaleBias*>(
        coefficients)[first_scale_bias + stage * channels + channel];
  }

  // For values of one channel.
  FENC_HOST_DEVICE void Apply(const void* coefficients, int channel, float* values,
                              int count) const {
    FENC_NO_UNROLL
    for (int stage = 0; stage < size; ++stage) {
      const ScaleBias scale_bias = ScaleBiasAt(coefficients, stage, channel);
      stages[stage].Apply(values, count, [&](int) { return scale_bias; });
    }
  }

  int32_t size = 0;
  int32_t channels = 1;
  int32_t first_scale_bias = 0;
  std::array<PixelStage, kMaxStages> stages;
};

}  // namespace fenc
