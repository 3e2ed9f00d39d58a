#include <algorithm>

#include "kernels/cpu/kernels.h"
#include "kernels/cpu/scale_bias_list.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/reduce.cc"
#include <hwy/foreach_target.h>  // Must precede highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace fenc::cpu::HWY_NAMESPACE {

inline constexpr int64_t kMaxColumns = 512;

// Reduces `columns` neighbouring columns, from `first`, of one [length, inner] matrix.
template <Reducer kReducer>
void ReduceColumns(const ReduceStep& step, const StepArgs& args, int64_t outer, int64_t first,
                   int64_t columns) {
  // A few columns cannot fill a vector, so several rows are taken as one and folded at the end.
  const int64_t rows = std::max<int64_t>(std::min(kMaxColumns / step.inner, step.length / 8), 1);
  using Total = std::conditional_t<kReducer == Reducer::kMax, float, double>;
  Total totals[kMaxColumns];
  float values[kMaxColumns];
  ScaleBiasList<kMaxColumns> scale_biases[PixelOps::kMaxStages];
  std::fill_n(totals, rows * columns, kEmptyTotal<kReducer>);
  for (int stage = 0; stage < step.before.size; ++stage) {
    for (int64_t i = 0; i < rows * columns; ++i) {
      scale_biases[stage].Set(i,
                              step.before.ScaleBiasAt(args.coefficients, stage,
                                                      step.ChannelOf(outer, first + i % columns)));
    }
  }
  for (int64_t row = 0; row < step.length; row += rows) {
    const auto size = static_cast<int>(std::min(rows, step.length - row) * columns);
    WithTunedType(step.input_type, [&]<typename T>(T) {
      const T* source =
          static_cast<const T*>(args.inputs[0]) + (outer * step.length + row) * step.inner + first;
      for (int i = 0; i < size; ++i) values[i] = static_cast<float>(source[i]);
    });
    for (int stage = 0; stage < step.before.size; ++stage)
      step.before.stages[stage].Apply(values, size, scale_biases[stage]);
    for (int i = 0; i < size; ++i) totals[i] = Combine<kReducer, Total>(totals[i], values[i]);
  }
  for (int64_t column = 0; column < columns; ++column) {
    Total total = totals[column];
    for (int64_t row = 1; row < rows; ++row)
      total = Combine<kReducer>(total, totals[row * columns + column]);
    if (kReducer == Reducer::kMean) total /= static_cast<Total>(step.length);
    WithTunedType(step.output_type, [&]<typename T>(T) {
      static_cast<T*>(args.outputs[0])[outer * step.inner + first + column] =
          static_cast<T>(static_cast<float>(total));
    });
  }
}

void Reduce(const ReduceStep& step, const StepArgs& args) {
  const auto reduce =
      step.reducer == Reducer::kMax ? ReduceColumns<Reducer::kMax> : ReduceColumns<Reducer::kMean>;
  const int64_t across = CeilDiv(step.inner, kMaxColumns);
  const auto [begin, end] = args.share.Of(step.outer * across);
  for (int64_t tile = begin; tile < end; ++tile) {
    const int64_t first = tile % across * kMaxColumns;
    reduce(step, args, tile / across, first, std::min(kMaxColumns, step.inner - first));
  }
}

}  // namespace fenc::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fenc::cpu {

HWY_EXPORT(Reduce);

void Run(const ReduceStep& step, const StepArgs& args) { HWY_DYNAMIC_DISPATCH(Reduce)(step, args); }

}  // namespace fenc::cpu
#endif
