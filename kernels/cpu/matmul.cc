#include <algorithm>

#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matmul.cc"
#include <hwy/foreach_target.h>  // Must precede highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace fenc::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// A vector of columns at a time. The rows share each load, and their sums run side by side.
template <int kRows, typename T>
void MultiplyRows(const MatMulStep& step, const T* a, const T* b, T* HWY_RESTRICT output) {
  const hn::ScalableTag<T> d;
  const int64_t inner = step.inner;
  const int64_t columns = step.columns;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  for (int64_t first = 0; first < columns; first += lanes) {
    const size_t count = std::min(lanes, columns - first);
    hn::Vec<decltype(d)> sums[kRows];
    for (auto& sum : sums) sum = hn::Zero(d);
    for (int64_t k = 0; k < inner; ++k) {
      // Lanes past the row's end are never stored, so they may come from the next row.
      const int64_t at = k * columns + first;
      const auto weights =
          at + lanes <= inner * columns ? hn::LoadU(d, b + at) : hn::LoadN(d, b + at, count);
      HWY_UNROLL(8)
      for (int r = 0; r < kRows; ++r)
        sums[r] = hn::MulAdd(hn::Set(d, a[r * inner + k]), weights, sums[r]);
    }
    HWY_UNROLL(8)
    for (int r = 0; r < kRows; ++r) hn::StoreN(sums[r], d, output + r * columns + first, count);
  }
}

template <typename T>
void MultiplyAs(const MatMulStep& step, const StepBuffers& buffers, int64_t row, int64_t end) {
  constexpr int kRows = 8;
  while (row < end) {
    const T* a = step.LeftRow<T>(row, buffers);
    const T* b = step.RightMatrix<T>(row, buffers);
    T* const output = static_cast<T*>(buffers.output);
    const int64_t last = std::min(end, (row / step.rows + 1) * step.rows);
    for (; row + kRows <= last; row += kRows, a += kRows * step.inner)
      MultiplyRows<kRows>(step, a, b, output + row * step.columns);
    for (; row < last; ++row, a += step.inner)
      MultiplyRows<1>(step, a, b, output + row * step.columns);
  }
}

void Multiply(const MatMulStep& step, const StepArgs& args) {
  const StepBuffers buffers = args.buffers();
  const auto [begin, end] = args.share.Of(step.elements / step.columns);
  if (step.left.type == DataType::kFp32) return MultiplyAs<float>(step, buffers, begin, end);
  if (step.left.type == DataType::kFp64) return MultiplyAs<double>(step, buffers, begin, end);
  for (int64_t i = begin * step.columns; i < end * step.columns; ++i) step.Compute(i, buffers);
}

}  // namespace fenc::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fenc::cpu {

HWY_EXPORT(Multiply);

void Run(const MatMulStep& step, const StepArgs& args) {
  HWY_DYNAMIC_DISPATCH(Multiply)(step, args);
}

}  // namespace fenc::cpu
#endif
