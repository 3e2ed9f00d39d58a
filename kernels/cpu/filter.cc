#include <algorithm>
#include <cstring>

#include "kernels/core/general_filter.h"
#include "kernels/cpu/filter_lanes.h"
#include "kernels/cpu/filter_pixels.h"
#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/filter.cc"
#include <hwy/foreach_target.h>  // Must precede highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace fenc::cpu::HWY_NAMESPACE {

// Computes one batch of lanes (see filter_lanes.h), an output row at a time. If the lanes read a
// short contiguous span of each input row, the strip, the row taps are first reduced over all of
// it, in one long vectorised loop however few the channels are. Either way a window is reduced
// vertically first, as on the GPU.
class RowFilter {
 public:
  RowFilter(const FilterStep& step, const StepArgs& args, const FilterLanes& lanes)
      : step_(step), args_(args), lanes_(lanes), size_(lanes.size) {}

  void MakeRow(int32_t row_element) {
    position_ = step_.PositionOf(step_.rows(), row_element);
    const bool filled = RowTap(0).offset == Tap::kFilled;
    if (!filled) {
      if (step_.reducer == Reducer::kCopy) Read(RowTap(0), 0, totals_);
      if (step_.reducer == Reducer::kMax) Reduce<Reducer::kMax>();
      if (step_.reducer == Reducer::kMean) Reduce<Reducer::kMean>();
      if (step_.reducer == Reducer::kWeighted) Reduce<Reducer::kWeighted>();
      ApplyPixelOps(step_.after, lanes_.scale_biases_after, totals_);
    }
    if (filled || lanes_.any_filled) {
      for (int i = 0; i < size_; ++i)
        totals_[i] = filled || lanes_.filled[i] ? lanes_.fills[i] : totals_[i];
    }
    Store(row_element);
  }

 private:
  Tap RowTap(int tap) const { return step_.rows().TapAt(args_.coefficients, position_, tap); }

  HWY_NOINLINE void ApplyPixelOps(const PixelOps& pixel_ops,
                                  const FilterLanes::ScaleBiases& scale_biases,
                                  float* values) const {
    for (int stage = 0; stage < pixel_ops.size; ++stage)
      pixel_ops.stages[stage].Apply(values, size_, scale_biases[stage]);
  }

  // One tap of every lane, straight from the input.
  HWY_NOINLINE void Read(Tap row, int column_tap, float* HWY_RESTRICT values) const {
    const int size = size_;
    if (!row.inside()) return void(std::copy_n(lanes_.outsides, size, values));
    const int32_t* offsets = lanes_.OffsetsOf(column_tap);
    WithTunedType(step_.input_type, [&]<typename T>(T) {
      const T* source = static_cast<const T*>(args_.inputs[0]) + row.offset;
      if (lanes_.reads_in_order) {
        source += offsets[0];
        for (int i = 0; i < size; ++i) values[i] = static_cast<float>(source[i]);
      } else if (!lanes_.any_outside) {
        for (int i = 0; i < size; ++i) values[i] = static_cast<float>(source[offsets[i]]);
      } else {
        for (int i = 0; i < size; ++i)
          values[i] = offsets[i] > Tap::kOutside ? static_cast<float>(source[offsets[i]]) : 0;
      }
    });
    ApplyPixelOps(step_.before, lanes_.scale_biases_before, values);
    for (int i = 0; lanes_.any_outside && i < size; ++i)
      values[i] = offsets[i] > Tap::kOutside ? values[i] : lanes_.outsides[i];
  }

  template <Reducer kReducer, typename ValueOf, typename WeightOf>
  static HWY_INLINE void JoinAll(float* HWY_RESTRICT totals, int size, bool first, ValueOf value,
                                 WeightOf weight) {
    if (first) {
      for (int i = 0; i < size; ++i) totals[i] = Term<kReducer>(value(i), weight(i));
    } else {
      for (int i = 0; i < size; ++i)
        totals[i] = Combine<kReducer>(totals[i], Term<kReducer>(value(i), weight(i)));
    }
  }

  // Reading two rows at once keeps more of memory's latency hidden.
  template <Reducer kReducer>
  void StartStripWithTwoRows() {
    const Tap first = RowTap(0);
    const Tap second = RowTap(1);
    const auto join = [&](float a, float b) {
      return Combine<kReducer>(Term<kReducer>(a, first.weight), Term<kReducer>(b, second.weight));
    };
    WithTunedType(step_.input_type, [&, size = lanes_.strip_size]<typename T>(T) {
      const T* source = static_cast<const T*>(args_.inputs[0]) + lanes_.strip_start;
      const T* upper = source + first.offset;
      const T* lower = source + second.offset;
      float* HWY_RESTRICT strip = strip_;
      for (int i = 0; i < size; ++i)
        strip[i] = join(static_cast<float>(upper[i]), static_cast<float>(lower[i]));
      strip[size] = join(lanes_.outsides[0], lanes_.outsides[0]);
    });
  }

  // Reduces the row taps into the strip. One extra element at its end serves every column tap that
  // is outside the input.
  template <Reducer kReducer>
  void FillStrip() {
    const int size = lanes_.strip_size;
    const bool pairs = kReducer != Reducer::kMax && step_.rows().taps > 1 && RowTap(0).inside() &&
                       RowTap(1).inside();
    if (pairs) StartStripWithTwoRows<kReducer>();
    for (int tap = pairs ? 2 : 0; tap < step_.rows().taps; ++tap) {
      const Tap row = RowTap(tap);
      const auto weight = [&](int) { return row.weight; };
      const auto outside = [value = lanes_.outsides[0]](int) { return value; };
      const int inside = row.inside() ? size : 0;
      JoinAll<kReducer>(strip_ + inside, size + 1 - inside, tap == 0, outside, weight);
      if (inside == 0) continue;
      WithTunedType(step_.input_type, [&]<typename T>(T) {
        const T* source = static_cast<const T*>(args_.inputs[0]) + row.offset + lanes_.strip_start;
        const auto value = [source](int i) { return static_cast<float>(source[i]); };
        JoinAll<kReducer>(strip_, size, tap == 0, value, weight);
      });
    }
  }

  template <Reducer kReducer>
  HWY_NOINLINE void Reduce() {
    if (lanes_.uses_strip) FillStrip<kReducer>();
    for (int column = 0; column < step_.columns().taps; ++column) {
      if (kReducer != Reducer::kMax && lanes_.uses_strip && lanes_.gathers_runs) {
        AddRuns<kReducer>(column);
        continue;
      }
      if (lanes_.uses_strip) {
        Gather(lanes_.OffsetsOf(column));
      } else {
        for (int tap = 0; tap < step_.rows().taps; ++tap) {
          const Tap row = RowTap(tap);
          Read(row, column, strip_);
          JoinAll<kReducer>(
              column_, size_, tap == 0, [&](int i) { return strip_[i]; },
              [&](int) { return row.weight; });
        }
      }
      const auto weight = [weights = lanes_.WeightsOf(column)](int i) { return weights[i]; };
      JoinAll<kReducer>(totals_, size_, column == 0, [&](int i) { return column_[i]; }, weight);
    }
    if (kReducer != Reducer::kMean) return;
    const float* divisors = lanes_.WeightsOf(0);
    const float row_divisor = RowTap(0).weight;
    for (int i = 0; i < size_; ++i) totals_[i] /= row_divisor * divisors[i];
  }

  template <Reducer kReducer>
  void AddRuns(int column) {
    namespace hn = hwy::HWY_NAMESPACE;
    const hn::CappedTag<float, FilterLanes::kRun> floats;
    const int32_t* offsets = lanes_.OffsetsOf(column);
    const float* weights = lanes_.WeightsOf(column);
    const int size = size_;
    for (int i = 0; i < size; i += static_cast<int>(hn::Lanes(floats))) {
      auto term = hn::LoadU(floats, strip_ + offsets[i]);
      if (kReducer == Reducer::kWeighted) term = hn::Mul(term, hn::LoadU(floats, weights + i));
      hn::Store(column == 0 ? term : hn::Add(hn::Load(floats, totals_ + i), term), floats,
                totals_ + i);
    }
  }

  // Reads each lane's element of the strip. This is a separate loop because, merged with a maximum,
  // it would compile to branches.
  void Gather(const int32_t* HWY_RESTRICT offsets) {
    namespace hn = hwy::HWY_NAMESPACE;
    constexpr int kRun = FilterLanes::kRun;
    const int size = size_;
    if (lanes_.gathers_runs) {
      for (int i = 0; i < size; i += kRun)
        std::memcpy(column_ + i, strip_ + offsets[i], kRun * sizeof(float));
      return;
    }
    const hn::ScalableTag<float> floats;
    const hn::RebindToSigned<decltype(floats)> integers;
    const auto lanes = static_cast<int>(hn::Lanes(floats));
    int i = 0;
    for (; i + lanes <= size; i += lanes) {
      hn::StoreU(hn::GatherIndex(floats, strip_, hn::LoadU(integers, offsets + i)), floats,
                 column_ + i);
    }
    for (; i < size; ++i) column_[i] = strip_[offsets[i]];
  }

  void Store(int32_t row_element) const {
    WithTunedType(step_.output_type, [&, size = size_]<typename T>(T) {
      T* HWY_RESTRICT target = static_cast<T*>(args_.outputs[0]) + row_element;
      if (lanes_.writes_in_order) {
        target += lanes_.elements[0];
        for (int i = 0; i < size; ++i) target[i] = static_cast<T>(totals_[i]);
      } else {
        for (int i = 0; i < size; ++i) target[lanes_.elements[i]] = static_cast<T>(totals_[i]);
      }
    });
  }

  const FilterStep& step_;
  const StepArgs& args_;
  const FilterLanes& lanes_;
  const int size_;
  int32_t position_ = 0;
  alignas(64) float totals_[FilterLanes::kMaxLanes];
  alignas(64) float column_[FilterLanes::kMaxLanes];
  alignas(64) float strip_[FilterLanes::kMaxStrip + 1];
};

void FilterTuned(const FilterStep& step, const StepArgs& args) {
  const bool may_use_strip =
      step.reducer != Reducer::kCopy && step.before.size == 0 && step.uniform_outside;
  FilterLanes lanes(step, args.coefficients, args.share, may_use_strip);
  while (lanes.Next()) {
    RowFilter filter(step, args, lanes);
    for (int32_t row = lanes.first_row; row < lanes.end_row; ++row)
      filter.MakeRow(lanes.ElementOfRow(row));
  }
}

}  // namespace fenc::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fenc::cpu {

HWY_EXPORT(FilterTuned);

void Run(const FilterStep& step, const StepArgs& args) {
  if (step.tuned && FilterByPixels(step, args)) return;
  if (step.tuned) return HWY_DYNAMIC_DISPATCH(FilterTuned)(step, args);
  const StepBuffers buffers = args.buffers();
  GeneralFilter filter(step, buffers);
  const auto [begin, end] = args.share.Of(step.elements);
  for (auto element = static_cast<int32_t>(begin); element < end; ++element)
    filter.Compute(element);
}

}  // namespace fenc::cpu
#endif
