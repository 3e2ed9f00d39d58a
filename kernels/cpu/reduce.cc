#include <algorithm>

#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/reduce.cc"
#include <hwy/foreach_target.h>  // Must precede highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace fenc::cpu::HWY_NAMESPACE {

inline constexpr int64_t kMostColumns = 512;
inline constexpr int64_t kFewColumns = 64;

// Reduces `columns` neighbouring columns of a [length, inner] matrix.
template <typename Op, typename T = typename Op::Element>
void ReduceColumns(const ReduceStep& step, const T* input, int64_t columns, T* output) {
  // A few columns cannot fill a vector, so several rows are taken as one and folded at the end.
  const int64_t rows = std::max<int64_t>(std::min(kFewColumns / step.inner, step.length), 1);
  typename Op::Total totals[kMostColumns];
  std::fill_n(totals, rows * columns, Op::Start());
  for (int64_t row = 0; row < step.length; row += rows) {
    const T* HWY_RESTRICT source = input + row * step.inner;
    const int64_t size = std::min(rows, step.length - row) * columns;
    for (int64_t i = 0; i < size; ++i) totals[i] = Op::Join(totals[i], Op::Read(source[i]));
  }
  for (int64_t column = 0; column < columns; ++column) {
    auto total = totals[column];
    for (int64_t row = 1; row < rows; ++row)
      total = Op::Join(total, totals[row * columns + column]);
    output[column] = Op::Finish(total, step.length);
  }
}

void Reduce(const ReduceStep& step, const StepArgs& args) {
  WithReducer<double>(step.reducer, step.type, [&]<typename Op>(Op) {
    using T = typename Op::Element;
    for (int64_t outer = 0; outer < step.outer; ++outer) {
      const T* input = static_cast<const T*>(args.inputs[0]) + outer * step.length * step.inner;
      T* output = static_cast<T*>(args.outputs[0]) + outer * step.inner;
      for (int64_t first = 0; first < step.inner; first += kMostColumns) {
        const int64_t columns = std::min(kMostColumns, step.inner - first);
        ReduceColumns<Op>(step, input + first, columns, output + first);
      }
    }
  });
}

}  // namespace fenc::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fenc::cpu {

HWY_EXPORT(Reduce);

void Run(const ReduceStep& step, const StepArgs& args) { HWY_DYNAMIC_DISPATCH(Reduce)(step, args); }

}  // namespace fenc::cpu
#endif
