// Cuts a tuned FilterStep's output into batches of lanes. A lane is the elements that differ only
// on the row axis, so all that is worked out here serves every row.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "base/share.h"
#include "kernels/core/filter_step.h"
#include "kernels/cpu/scale_bias_list.h"

namespace fenc::cpu {

struct FilterLanes {
  static constexpr int kMaxLanes = 2048;
  static constexpr int kMaxStrip = 4096;
  static constexpr int kMaxTaps = 8192;  // Of all lanes together.
  static constexpr int kRun = 8;

  using ScaleBiases = std::array<ScaleBiasList<kMaxLanes>, PixelOps::kMaxStages>;

  FilterLanes(const FilterStep& step, const void* coefficients, Share share, bool may_use_strip);

  // Moves to the next batch, if there is one.
  bool Next();

  int32_t ElementOfRow(int32_t row) const;
  const int32_t* OffsetsOf(int tap) const { return offsets_ + int64_t{tap} * pitch_; }
  const float* WeightsOf(int tap) const { return weights_ + int64_t{tap} * pitch_; }

  int32_t first_row = 0;
  int32_t end_row = 0;
  int size = 0;
  // The strip is the contiguous span of an input row that the batch reads. If it is used, offsets
  // count from its start, and an outside tap has the offset `strip_size`.
  bool uses_strip = false;
  int32_t strip_start = 0;
  int32_t strip_size = 0;
  bool gathers_runs = false;  // Each kRun lanes read neighbours in the strip.
  bool reads_in_order = false;
  bool writes_in_order = false;
  bool any_outside = false;
  bool any_filled = false;
  alignas(64) int32_t elements[kMaxLanes];
  bool filled[kMaxLanes];
  alignas(64) float fills[kMaxLanes];
  alignas(64) float outsides[kMaxLanes];
  ScaleBiases scale_biases_before;
  ScaleBiases scale_biases_after;

 private:
  void Add(int32_t index);
  bool WidenStrip(int lane);
  void Summarise();

  const FilterStep& step_;
  const void* coefficients_;
  bool may_use_strip_;
  int pitch_;
  int32_t next_lane_ = 0;
  int32_t end_lane_ = 1;
  int32_t rows_ = 1;
  int sub_axis_count_ = 0;
  std::array<SubAxis, FilterStep::kMaxSubAxes> sub_axes_;  // The lanes', innermost first.
  FilterLane last_{};
  // The difference between neighbouring lanes on the innermost sub-axis, if it is constant, as it
  // is for channels.
  std::optional<FilterLane> next_in_pixel_;
  alignas(64) int32_t offsets_[kMaxTaps];
  alignas(64) float weights_[kMaxTaps];
};

}  // namespace fenc::cpu
