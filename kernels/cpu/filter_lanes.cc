#include "kernels/cpu/filter_lanes.h"

#include <algorithm>
#include <span>
#include <tuple>

namespace fenc::cpu {
namespace {

// A strip for fewer lanes than this would be mostly elements that none of them reads.
constexpr int kMinLanesForStrip = 16;

int32_t ElementOf(std::span<const SubAxis> sub_axes, int32_t index) {
  int32_t element = 0;
  for (const SubAxis& sub_axis : sub_axes) {
    element += sub_axis.size.Remainder(index) * sub_axis.stride.value();
    index = sub_axis.size.Quotient(index);
  }
  return element;
}

// Whether the values split exactly into groups of `run` consecutive integers.
bool CountsUp(const int32_t* values, int size, int run) {
  if (size % run != 0) return false;
  for (int first = 0; first < size; first += run) {
    for (int i = 1; i < run; ++i) {
      if (values[first + i] != int64_t{values[first]} + i) return false;
    }
  }
  return true;
}

}  // namespace

FilterLanes::FilterLanes(const FilterStep& step, const void* coefficients, Share share,
                         bool may_use_strip)
    : step_(step),
      coefficients_(coefficients),
      may_use_strip_(may_use_strip),
      pitch_(std::min(kMaxLanes, kMaxTaps / step.columns().taps / kRun * kRun)) {
  for (int i = 0; i < step.axes[step.axis_count - 1].end_sub_axis; ++i) {
    const bool of_rows = i < step.rows().end_sub_axis;
    (of_rows ? rows_ : end_lane_) *= step.sub_axes[i].size.value();
    if (!of_rows) sub_axes_[sub_axis_count_++] = step.sub_axes[i];
  }
  std::ranges::sort(std::span(sub_axes_).first(sub_axis_count_), {},
                    [](const SubAxis& sub_axis) { return sub_axis.stride.value(); });
  for (int i = 2; i < step.axis_count; ++i) {
    const FilterAxis& axis = step.axes[i];
    for (int d = axis.first_sub_axis; d < axis.end_sub_axis && axis.table == FilterAxis::kNoTable;
         ++d) {
      const SubAxis& sub_axis = step.sub_axes[d];
      if (sub_axis.stride.value() != sub_axes_[0].stride.value()) continue;
      next_in_pixel_ = {.offset = sub_axis.step * axis.stride,
                        .channel = i == step.channel_axis ? sub_axis.step : 0};
    }
  }
  // Threads split either the lanes or the rows. Splitting rows repeats every lane's set-up in each
  // thread, while splitting too few lanes makes the loops short.
  const bool shares_lanes = end_lane_ / share.count >= kMaxLanes || rows_ < share.count;
  std::tie(next_lane_, end_lane_) = (shares_lanes ? share : Share{}).Of(end_lane_, kRun);
  std::tie(first_row, end_row) = (shares_lanes ? Share{} : share).Of(rows_);
}

int32_t FilterLanes::ElementOfRow(int32_t row) const {
  // The smaller sub-axes go first, so that neighbouring input rows follow one another.
  const std::span<const SubAxis> sub_axes(step_.sub_axes.data(), step_.rows().end_sub_axis);
  if (sub_axes.empty()) return 0;
  const int32_t phases = rows_ / sub_axes[0].size.value();
  return row / phases * sub_axes[0].stride.value() + ElementOf(sub_axes.subspan(1), row % phases);
}

bool FilterLanes::Next() {
  const int most = std::min(pitch_, end_lane_ - next_lane_);
  uses_strip = may_use_strip_;
  strip_size = 0;
  for (size = 0; size < most; ++size) {
    Add(next_lane_ + size);
    if (!uses_strip || WidenStrip(size)) continue;
    if (size >= kMinLanesForStrip) {
      size -= size % kRun;
      break;
    }
    uses_strip = false;
  }
  next_lane_ += size;
  if (size > 0) Summarise();
  return size > 0;
}

void FilterLanes::Add(int32_t index) {
  if (size > 0 && next_in_pixel_ && sub_axes_[0].size.Remainder(index) != 0) {
    elements[size] = elements[size - 1] + sub_axes_[0].stride.value();
    last_.offset += next_in_pixel_->offset;
    last_.channel += next_in_pixel_->channel;
  } else {
    elements[size] = ElementOf(std::span(sub_axes_).first(sub_axis_count_), index);
    last_ = step_.LaneOf(coefficients_, elements[size]);
  }
  const FilterLane lane = last_;
  filled[size] = lane.filled;
  fills[size] = FromWord<float>(step_.FillAt(coefficients_, lane.channel));
  outsides[size] = FromWord<float>(step_.OutsideAt(coefficients_, lane.channel));
  for (int i = 0; i < step_.columns().taps; ++i) {
    const Tap tap = step_.columns().TapAt(coefficients_, lane.column, i);
    offsets_[i * pitch_ + size] =
        tap.inside() && !lane.outside ? lane.offset + tap.offset : Tap::kOutside;
    weights_[i * pitch_ + size] = tap.weight;
  }
  for (const auto& [pixel_ops, scale_biases] :
       {std::pair{&step_.before, &scale_biases_before}, {&step_.after, &scale_biases_after}}) {
    for (int stage = 0; stage < pixel_ops->size; ++stage) {
      (*scale_biases)[stage].Set(size, pixel_ops->ScaleBiasAt(coefficients_, stage, lane.channel));
    }
  }
}

bool FilterLanes::WidenStrip(int lane) {
  int64_t start = strip_size > 0 ? strip_start : INT32_MAX;
  int64_t end = strip_size > 0 ? strip_start + strip_size : INT32_MIN;
  for (int tap = 0; tap < step_.columns().taps; ++tap) {
    const int64_t offset = OffsetsOf(tap)[lane];
    if (offset == Tap::kOutside) continue;
    start = std::min(start, offset);
    end = std::max(end, offset + 1);
  }
  if (end - start > kMaxStrip) return false;
  if (start < end) {
    strip_start = static_cast<int32_t>(start);
    strip_size = static_cast<int32_t>(end - start);
  }
  return true;
}

void FilterLanes::Summarise() {
  any_filled = std::count(filled, filled + size, true) > 0;
  writes_in_order = CountsUp(elements, size, size);
  any_outside = false;
  gathers_runs = true;
  reads_in_order = true;
  for (int tap = 0; tap < step_.columns().taps; ++tap) {
    const std::span offsets(offsets_ + int64_t{tap} * pitch_, size);
    any_outside |= std::ranges::count(offsets, Tap::kOutside) > 0;
    reads_in_order &= !any_outside && CountsUp(offsets.data(), size, size);
    if (!uses_strip) continue;
    for (int32_t& offset : offsets)
      offset = offset == Tap::kOutside ? strip_size : offset - strip_start;
    gathers_runs &= CountsUp(offsets.data(), size, kRun);
  }
}

}  // namespace fenc::cpu
