// One output element of any FilterStep. Both devices run this where their tuned kernels do not
// apply.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/core/filter_step.h"
#include "kernels/core/general_steps.h"

namespace fenc {

class GeneralFilter {
 public:
  FENC_HOST_DEVICE GeneralFilter(const FilterStep& step, const StepBuffers& buffers)
      : step_(step), buffers_(buffers), pixels_(IsPixelType(step.input_type)) {}

  FENC_HOST_DEVICE void Compute(int32_t element) {
    bool filled = false;
    for (int i = 0; i < step_.axis_count; ++i) {
      positions_[i] = step_.PositionOf(step_.axes[i], element);
      taps_[i] = 0;
      filled |= TapOf(i).offset == Tap::kFilled;
    }
    channel_ = step_.channel_axis < 0 ? 0 : positions_[step_.channel_axis];
    const Word word = filled ? step_.FillAt(buffers_.coefficients, channel_) : Filter();
    const DataType type = step_.output_type;
    const bool is_float = pixels_ && step_.reducer != Reducer::kArgMax;
    StoreWord(type, buffers_.output, element,
              is_float && !IsFloat(type) ? static_cast<Word>(FromWord<float>(word)) : word);
  }

 private:
  FENC_HOST_DEVICE Tap TapOf(int axis) const {
    return step_.axes[axis].TapAt(buffers_.coefficients, positions_[axis], taps_[axis]);
  }

  // Goes through the window in row-major order.
  FENC_HOST_DEVICE bool Advance() {
    for (int i = step_.axis_count - 1; i >= 0; --i) {
      if (++taps_[i] < step_.axes[i].taps) return true;
      taps_[i] = 0;
    }
    return false;
  }

  FENC_HOST_DEVICE Word ApplyPixelOps(const PixelOps& pixel_ops, float value) const {
    pixel_ops.Apply(buffers_.coefficients, channel_, &value, 1);
    return ToWord(value);
  }

  // Returns whether the tap is inside.
  FENC_HOST_DEVICE bool Read(Word& word) const {
    word = step_.OutsideAt(buffers_.coefficients, channel_);
    int32_t offset = step_.origin;
    for (int i = 0; i < step_.axis_count; ++i) {
      const Tap tap = TapOf(i);
      if (!tap.inside()) return false;
      offset += tap.offset;
    }
    word = LoadWord(step_.input_type, buffers_.inputs[0], offset);
    if (!pixels_) return true;
    word = ApplyPixelOps(
        step_.before, IsFloat(step_.input_type) ? FromWord<float>(word) : static_cast<float>(word));
    return true;
  }

  FENC_HOST_DEVICE double ValueOf(Word word) const {
    if (pixels_) return FromWord<float>(word);
    return step_.input_type == DataType::kFp64 ? FromWord<double>(word) : static_cast<double>(word);
  }

  FENC_HOST_DEVICE double Weight() const {
    double weight = 1;
    for (int i = 0; i < step_.axis_count; ++i) {
      const FilterAxis& axis = step_.axes[i];
      weight *=
          axis.exact_weights == FilterAxis::kNoTable
              ? TapOf(i).weight
              : static_cast<const double*>(
                    buffers_
                        .coefficients)[axis.exact_weights + positions_[i] * axis.taps + taps_[i]];
    }
    return weight;
  }

  FENC_HOST_DEVICE Word Filter() {
    if (step_.reducer == Reducer::kArgMax) return IndexOfMax();
    Word word = 0;
    if (step_.reducer == Reducer::kCopy) {
      Read(word);
      return pixels_ ? ApplyPixelOps(step_.after, FromWord<float>(word)) : word;
    }
    double total = step_.reducer == Reducer::kMax ? -HUGE_VAL : 0;
    do {
      Read(word);
      const double term = ValueOf(word) * (step_.reducer == Reducer::kWeighted ? Weight() : 1);
      total = step_.reducer == Reducer::kMax ? Combine<Reducer::kMax>(total, term) : total + term;
    } while (Advance());
    if (step_.reducer == Reducer::kMean) total /= Weight();
    if (pixels_) return ApplyPixelOps(step_.after, static_cast<float>(total));
    if (step_.output_type == DataType::kFp64) return ToWord(total);
    return Apply({Op::kCast, DataType::kFp64, step_.output_type}, ToWord(std::rint(total)));
  }

  // -1 for a window that holds only padding.
  FENC_HOST_DEVICE int64_t IndexOfMax() {
    double best = 0;
    int64_t index = -1;
    do {
      Word word = 0;
      if (!Read(word) || (index >= 0 && !ReplacesMax(ValueOf(word), best))) continue;
      best = ValueOf(word);
      index = 0;
      for (int i = 0; i < step_.axis_count; ++i) {
        if (step_.axes[i].table != FilterAxis::kNoTable) index += BitCast<int32_t>(TapOf(i).weight);
      }
    } while (Advance());
    return index;
  }

  const FilterStep& step_;
  const StepBuffers& buffers_;
  const bool pixels_;
  int32_t channel_ = 0;
  int32_t positions_[FilterStep::kMaxAxes];
  int32_t taps_[FilterStep::kMaxAxes];
};

}  // namespace fenc
