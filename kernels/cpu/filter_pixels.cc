#include "kernels/cpu/filter_pixels.h"

#include <algorithm>
#include <array>
#include <type_traits>

#include "kernels/cpu/few_targets.h"
#include "kernels/cpu/filter_lanes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/filter_pixels.cc"
#include <hwy/foreach_target.h>  // Must precede highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace fenc::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Each lane of the step stands for a pixel of `size` values. They fill at least one vector, and
// the last vector may overlap the one before. A copy takes its elements as bytes.
template <Reducer kReducer, typename D>
class PixelFilter {
 public:
  PixelFilter(const FilterStep& step, const StepArgs& args, int64_t size)
      : step_(step),
        args_(args),
        lanes_(step, args.coefficients, args.share, /*may_use_strip=*/false),
        size_(size) {}

  void Run() {
    while (lanes_.Next()) {
      for (int32_t row = lanes_.first_row; row < lanes_.end_row; ++row) {
        const int32_t element = lanes_.ElementOfRow(row);
        position_ = step_.PositionOf(step_.rows(), element);
        MakeRow(static_cast<T*>(args_.outputs[0]) + element * ValuesInElement());
      }
    }
  }

 private:
  using T = hn::TFromD<D>;
  using Vector = hn::Vec<D>;
  static constexpr int64_t kLanes = hn::MaxLanes(D());

  int64_t ValuesInElement() const { return kReducer == Reducer::kCopy ? element_bytes_ : 1; }
  Tap RowTap(int tap) const { return step_.rows().TapAt(args_.coefficients, position_, tap); }

  void MakeRow(T* output) const {
    if constexpr (kReducer == Reducer::kCopy) {
      MakeSquares<1>(output);
    } else {
      const int taps = step_.rows().taps == step_.columns().taps ? step_.rows().taps : 0;
      if (taps == 2) return MakeSquares<2>(output);
      if (taps == 3) return MakeSquares<3>(output);
      for (int lane = 0; lane < lanes_.size; ++lane) MakeAnyPixel(output, lane);
    }
  }

  // The usual windows, whose taps stay in registers.
  template <int kTaps>
  HWY_NOINLINE void MakeSquares(T* output) const {
    const int64_t scale = ValuesInElement();
    const int64_t size = size_;
    const auto* const input = static_cast<const T*>(args_.inputs[0]);
    std::array<Tap, kTaps> rows;
    for (int i = 0; i < kTaps; ++i) rows[i] = RowTap(i);
    const bool rows_inside = std::ranges::all_of(rows, &Tap::inside);
    for (int lane = 0, count = lanes_.size; lane < count; ++lane) {
      std::array<Tap, kTaps> columns;
      bool inside = rows_inside;
      HWY_UNROLL(3)
      for (int i = 0; i < kTaps; ++i) {
        columns[i] = {lanes_.OffsetsOf(i)[lane], lanes_.WeightsOf(i)[lane]};
        inside &= columns[i].inside();
      }
      if (kReducer != Reducer::kCopy && !inside) {
        MakeAnyPixel(output, lane);
        continue;
      }
      MakePixel(
          output + lanes_.elements[lane] * scale, size, kTaps, kTaps,
          [&](int i) { return rows[i]; }, [&](int i) { return columns[i]; },
          [&](Tap row, Tap column, int64_t at) HWY_ATTR {
            return hn::LoadU(D(), input + ((int64_t{row.offset} + column.offset) * scale + at));
          });
    }
  }

  HWY_NOINLINE void MakeAnyPixel(T* output, int lane) const {
    const auto* const input = static_cast<const T*>(args_.inputs[0]);
    T* const pixel = output + lanes_.elements[lane];
    if (lanes_.filled[lane] || RowTap(0).offset == Tap::kFilled)
      return void(std::fill_n(pixel, size_, static_cast<T>(lanes_.fills[lane])));
    MakePixel(
        pixel, size_, step_.rows().taps, step_.columns().taps, [&](int i) { return RowTap(i); },
        [&](int i) { return Tap{lanes_.OffsetsOf(i)[lane], lanes_.WeightsOf(i)[lane]}; },
        [&](Tap row, Tap column, int64_t at) HWY_ATTR {
          if (!row.inside() || !column.inside())
            return hn::Set(D(), static_cast<T>(lanes_.outsides[0]));
          return hn::LoadU(D(), input + (int64_t{row.offset} + column.offset + at));
        });
  }

  // A window is reduced vertically first, which gives the bits that the other kernels give.
  static HWY_INLINE void MakePixel(T* pixel, int64_t size, int rows, int columns, auto row_at,
                                   auto column_at, auto read) {
    const auto make = [&](int64_t at) HWY_ATTR {
      Vector total = hn::Zero(D());
      HWY_UNROLL(3)
      for (int i = 0; i < columns; ++i) {
        Vector column = hn::Zero(D());
        HWY_UNROLL(3)
        for (int j = 0; j < rows; ++j)
          column = Join(j == 0, column, read(row_at(j), column_at(i), at), row_at(j).weight);
        total = Join(i == 0, total, column, column_at(i).weight);
      }
      if constexpr (kReducer == Reducer::kMean)
        total = hn::Div(total, hn::Set(D(), row_at(0).weight * column_at(0).weight));
      hn::StoreU(total, D(), pixel + at);
    };
    for (int64_t at = 0; at < size; at += kLanes) make(std::min(at, size - kLanes));
  }

  // Term and Combine of reducer.h, for vectors.
  static HWY_INLINE Vector Join(bool first, Vector total, Vector value, float weight) {
    if constexpr (kReducer == Reducer::kWeighted) value = hn::Mul(value, hn::Set(D(), weight));
    if (first) return value;
    if constexpr (kReducer != Reducer::kMax) {
      return hn::Add(total, value);
    } else if constexpr (std::is_same_v<T, float>) {
      return hn::IfThenElse(hn::Or(hn::Gt(value, total), hn::IsNaN(value)), value, total);
    } else {
      return hn::Max(total, value);
    }
  }

  const FilterStep& step_;
  const StepArgs& args_;
  FilterLanes lanes_;
  const int64_t size_;
  const int64_t element_bytes_ = SizeOf(step_.input_type);
  int32_t position_ = 0;
};

// Takes the widest vector that a pixel fills, from kMost lanes down to kLeast.
template <Reducer kReducer, typename T, int kLeast, int kMost>
bool FilterIfWide(const FilterStep& step, const StepArgs& args, int64_t size) {
  if (size >= kMost) {
    PixelFilter<kReducer, hn::CappedTag<T, kMost>>(step, args, size).Run();
    return true;
  }
  if constexpr (kMost > kLeast)
    return FilterIfWide<kReducer, T, kLeast, kMost / 2>(step, args, size);
  return false;
}

bool FilterPixels(const FilterStep& step, const StepArgs& args, int64_t channels) {
  const bool floats = step.input_type == DataType::kFp32;
  switch (step.reducer) {
    case Reducer::kCopy:
      return step.all_inside && FilterIfWide<Reducer::kCopy, uint8_t, 2, 32>(
                                    step, args, channels * SizeOf(step.input_type));
    case Reducer::kMax:
      if (step.input_type == DataType::kUint8)
        return FilterIfWide<Reducer::kMax, uint8_t, 4, 32>(step, args, channels);
      return floats && FilterIfWide<Reducer::kMax, float, 8, 8>(step, args, channels);
    case Reducer::kMean:
      return floats && FilterIfWide<Reducer::kMean, float, 8, 8>(step, args, channels);
    case Reducer::kWeighted:
      return floats && FilterIfWide<Reducer::kWeighted, float, 4, 8>(step, args, channels);
    case Reducer::kArgMax:
      break;
  }
  return false;
}

}  // namespace fenc::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fenc::cpu {

HWY_EXPORT(FilterPixels);

bool FilterByPixels(const FilterStep& step, const StepArgs& args) {
  if (step.before.size + step.after.size > 0 || step.input_type != step.output_type ||
      step.channel_axis >= 0)
    return false;
  // Looks for the channels: a sub-axis that counts neighbours in both the output and the input.
  for (int i = 2; i < step.axis_count; ++i) {
    const FilterAxis& axis = step.axes[i];
    if (axis.table != FilterAxis::kNoTable) continue;
    for (int d = axis.first_sub_axis; d < axis.end_sub_axis; ++d) {
      const SubAxis& channels = step.sub_axes[d];
      if (channels.stride.value() != 1 || int64_t{channels.step} * axis.stride != 1) continue;
      FilterStep of_pixels = step;
      of_pixels.sub_axes[d].size = Divisor(1);
      return HWY_DYNAMIC_DISPATCH(FilterPixels)(of_pixels, args, channels.size.value());
    }
  }
  return false;
}

}  // namespace fenc::cpu
#endif
