#include <algorithm>
#include <utility>

#include "kernels/cpu/few_targets.h"
#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matmul.cc"
#include <hwy/foreach_target.h>  // Must precede highway.h.
#include <hwy/highway.h>

#include "kernels/cpu/stored_vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace fenc::cpu::HWY_NAMESPACE {

// kRows rows of kVectors vectors, from the column `first`. Their sums run side by side, and share
// each load.
template <int kRows, int kVectors, typename T>
void MultiplyTile(const MatMulStep& step, const T* a, const T* b, int64_t first,
                  T* HWY_RESTRICT output) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  const int64_t inner = step.inner;
  const int64_t columns = step.columns;
  const auto count_of = [&](int v) { return std::min(kLanes, columns - first - v * kLanes); };
  hn::Vec<decltype(d)> sums[kRows * kVectors];
  HWY_UNROLL(16)
  for (int i = 0; i < kRows * kVectors; ++i) sums[i] = hn::Zero(d);
  // Lanes past a row's end are never stored, so they may come from the next row, if there is one.
  const int64_t past_end = std::max<int64_t>(0, first + kVectors * kLanes - columns);
  const int64_t safe = inner - CeilDiv(past_end, columns);
  int64_t k = 0;
  for (; k < safe; ++k) {
    HWY_UNROLL(16)
    for (int i = 0; i < kRows * kVectors; ++i) {
      const auto weights = hn::LoadU(d, b + k * columns + first + i % kVectors * kLanes);
      sums[i] = hn::MulAdd(hn::Set(d, a[i / kVectors * inner + k]), weights, sums[i]);
    }
  }
  for (; k < inner; ++k) {
    HWY_UNROLL(16)
    for (int i = 0; i < kRows * kVectors; ++i) {
      const int v = i % kVectors;
      const auto weights = hn::LoadN(d, b + k * columns + first + v * kLanes, count_of(v));
      sums[i] = hn::MulAdd(hn::Set(d, a[i / kVectors * inner + k]), weights, sums[i]);
    }
  }
  HWY_UNROLL(16)
  for (int i = 0; i < kRows * kVectors; ++i) {
    const int v = i % kVectors;
    StoreFirst(sums[i], d, output + i / kVectors * columns + first + v * kLanes, count_of(v));
  }
}

template <int kRows, int kVectors, typename T>
void MultiplyRows(const MatMulStep& step, const T* a, const T* b, T* output) {
  constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<T>());
  int64_t first = 0;
  for (; first + (kVectors - 1) * kLanes < step.columns; first += kVectors * kLanes)
    MultiplyTile<kRows, kVectors>(step, a, b, first, output);
  if (first < step.columns) MultiplyTile<kRows, 1>(step, a, b, first, output);
}

template <int kRows, int kVectors, typename T>
void MultiplyInTiles(const MatMulStep& step, const StepBuffers& buffers, int64_t row, int64_t end) {
  while (row < end) {
    const T* a = step.LeftRow<T>(row, buffers);
    const T* b = step.RightMatrix<T>(row, buffers);
    T* const output = static_cast<T*>(buffers.output);
    const int64_t last = std::min(end, (row / step.rows + 1) * step.rows);
    for (; row + kRows <= last; row += kRows, a += kRows * step.inner)
      MultiplyRows<kRows, kVectors>(step, a, b, output + row * step.columns);
    for (; row < last; ++row, a += step.inner)
      MultiplyRows<1, kVectors>(step, a, b, output + row * step.columns);
  }
}

template <typename T>
void MultiplyAs(const MatMulStep& step, const StepBuffers& buffers, int64_t row, int64_t end) {
  if (std::cmp_less_equal(step.columns, hn::MaxLanes(hn::ScalableTag<T>())))
    return MultiplyInTiles<8, 1, T>(step, buffers, row, end);
  MultiplyInTiles<6, 2, T>(step, buffers, row, end);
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
