// Resizing UINT8 images in two passes, with a crop, padding, arithmetic and a change of layout.
//
// The first pass sums a few neighbouring pixels of a row, in fixed point, into each column of the
// output. The second sums a few of those rows. Only the rows and columns that the crop keeps are
// made, and what lies between the passes never reaches memory.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/core/word.h"

namespace fenc {

// How the passes round. Each gives the same bits on both devices.
enum class ResampleRounding : uint8_t {
  kPillow,  // To a level after each pass.
  kOpenCv,  // As cv2.resize does with INTER_LINEAR.
  kNone,    // The second pass is in FP32, and its sum is scaled and not rounded.
};

inline constexpr int kMaxResampleChannels = 4;
inline constexpr int kLevels = 256;

// The fractional bits of a weight.
inline constexpr int kPillowBits = 22;
inline constexpr int kOpenCvBits = 11;

// Both devices multiply 16-bit pairs quickly, so a column's weight is kept as high * 2^11 + low.
inline constexpr int kLowWeightBits = 11;
struct alignas(16) FourWeights {
  struct Pair {
    std::array<int16_t, 2> low;
    std::array<int16_t, 2> high;
  };

  FENC_HOST_DEVICE int32_t operator[](int tap) const {
    return pairs[tap / 2].high[tap % 2] * (1 << kLowWeightBits) + pairs[tap / 2].low[tap % 2];
  }

  std::array<Pair, 2> pairs;
};

struct ResampleAxis {
  // The first source position that an output position reads. It never falls as that rises.
  FENC_HOST_DEVICE int32_t FirstAt(const void* coefficients, int32_t position) const {
    return static_cast<const int32_t*>(coefficients)[firsts + position - begin];
  }

  // For rows, a weight is an int32_t, or a float if nothing is rounded.
  template <typename Weights>
  FENC_HOST_DEVICE const Weights* WeightsAt(const void* coefficients, int32_t position) const {
    const int32_t first = (position - begin) * taps;
    return reinterpret_cast<const Weights*>(static_cast<const int32_t*>(coefficients) + weights +
                                            first);
  }

  int32_t source_size = 0;
  int32_t size = 0;    // Of the output.
  int32_t stride = 0;  // In the output, in elements.
  // The output positions that have pixels. The rest are padding.
  int32_t begin = 0;
  int32_t end = 0;
  // The source positions that have any weight.
  int32_t first_read = 0;
  int32_t end_read = 0;
  // For columns this is a multiple of four, and taps of no weight may lie past the source's edge.
  int32_t taps = 0;
  // Where its two tables start among the coefficients, in 4-byte words.
  int32_t firsts = 0;
  int32_t weights = 0;
};

// By the source's channel.
struct ResampleChannel {
  int32_t offset = 0;  // In the output, in elements.
  uint32_t fill = 0;   // The bits of the padding.
  // Of the sum, if nothing is rounded.
  float scale = 1;
  float bias = 0;
};

// Unless nothing is rounded, the coefficients start with the bits of the output for each channel
// and level, as uint32_t. That one table stands for any arithmetic after the resizing.
struct ResampleStep {
  FENC_HOST_DEVICE int64_t source_bytes() const {
    return int64_t{rows.source_size} * columns.source_size * channel_count;
  }
  FENC_HOST_DEVICE int64_t output_elements() const {
    return int64_t{rows.size} * columns.size * channel_count;
  }

  int64_t images = 1;  // Each is dense and channels-last in the source.
  int32_t channel_count = 0;
  ResampleRounding rounding = ResampleRounding::kPillow;
  bool height_first = false;  // The passes change places. Only with Pillow's rounding.
  DataType output_type = DataType::kUint8;
  int32_t output_size = 1;  // Bytes: 1, 2 or 4.
  ResampleAxis rows;
  ResampleAxis columns;
  std::array<ResampleChannel, kMaxResampleChannels> channels;
};

// One of many images, of any sizes, that a single launch resamples. They agree in their rounding,
// their channels and their output's shape.
struct ResampleImage {
  ResampleStep step;
  const void* source = nullptr;
  const void* coefficients = nullptr;
  void* output = nullptr;
};

// The arithmetic. `Between` is what the first pass leaves of its sum, `Term` weighs that for the
// second, and `Level` finishes the second's sum.
template <ResampleRounding kRounding>
struct Resampling;

template <>
struct Resampling<ResampleRounding::kPillow> {
  using Sum = int32_t;
  static FENC_HOST_DEVICE int32_t Level(int32_t sum) {
    return std::min(std::max((sum + (1 << (kPillowBits - 1))) >> kPillowBits, 0), kLevels - 1);
  }
  static FENC_HOST_DEVICE int32_t Between(int32_t sum) { return Level(sum); }
  static FENC_HOST_DEVICE int32_t Term(int32_t between, int32_t weight) { return between * weight; }
};

template <>
struct Resampling<ResampleRounding::kOpenCv> {
  using Sum = int32_t;
  static FENC_HOST_DEVICE int32_t Level(int32_t sum) {
    return std::min((sum + 2) >> 2, kLevels - 1);
  }
  static FENC_HOST_DEVICE int32_t Between(int32_t sum) { return sum >> 4; }
  static FENC_HOST_DEVICE int32_t Term(int32_t between, int32_t weight) {
    return (between * weight) >> 16;
  }
};

template <>
struct Resampling<ResampleRounding::kNone> {
  using Sum = float;
  static FENC_HOST_DEVICE float Between(int32_t sum) { return static_cast<float>(sum); }
  static FENC_HOST_DEVICE float Term(float between, float weight) { return between * weight; }
};

// Calls visit.template operator()<rounding, channel count>().
template <typename Visit>
void WithResampling(const ResampleStep& step, Visit&& visit) {
  const auto with_channels = [&]<ResampleRounding kRounding>() {
    if (step.channel_count == 1) return visit.template operator()<kRounding, 1>();
    if (step.channel_count == 2) return visit.template operator()<kRounding, 2>();
    if (step.channel_count == 3) return visit.template operator()<kRounding, 3>();
    return visit.template operator()<kRounding, 4>();
  };
  switch (step.rounding) {
    case ResampleRounding::kPillow:
      return with_channels.template operator()<ResampleRounding::kPillow>();
    case ResampleRounding::kOpenCv:
      return with_channels.template operator()<ResampleRounding::kOpenCv>();
    case ResampleRounding::kNone:
      return with_channels.template operator()<ResampleRounding::kNone>();
  }
}

}  // namespace fenc
