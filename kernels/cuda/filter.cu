// A lane is the output elements that differ only on the row axis. Each thread takes one, sets it up
// once, and computes several of its rows at a time. Neighbouring threads write neighbouring
// elements, and L1 serves their scattered reads.

#include <algorithm>

#include "kernels/core/general_filter.h"
#include "kernels/cuda/filter_tiles.h"
#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/pixel.cuh"

namespace fenc::cuda {
namespace {

constexpr int kAnyTaps = 0;

struct Job {
  FilterStep step;
  SubAxis row;  // The sub-axis that a thread goes down.
  uint32_t lanes;
  int32_t rows_per_thread;
  const void* input;
  const void* coefficients;
  void* output;
};

enum class Rows {
  kEven,     // Every tap is inside, and each row's are a stride below the last one's.
  kListed,   // Every tap is inside.
  kGuarded,  // Taps may be outside or filled, so each is checked.
};

// The windows of one lane.
template <typename T, Reducer kReducer, int kTaps, Rows kKind>
class Lane {
  static constexpr bool kGuarded = kKind == Rows::kGuarded;
  // Bytes are joined as integers, which is as exact and leaves one conversion for a whole window.
  using Value =
      std::conditional_t<std::is_same_v<T, uint8_t> && !kGuarded && kReducer != Reducer::kWeighted,
                         int32_t, float>;

 public:
  // Rows computed at once: enough to keep memory busy, and few enough to fit in registers.
  static constexpr int kBatch = kTaps == 1 || (kTaps == 2 && sizeof(T) == 1) ? 8 : 4;

  __device__ Lane(const Job& job, int32_t element)
      : job_(job),
        step_(job.step),
        lane_(step_.LaneOf(job.coefficients, element)),
        source_(static_cast<const T*>(job.input) + lane_.offset),
        outside_(kGuarded ? FromWord<float>(step_.OutsideAt(job.coefficients, lane_.channel)) : 0) {
#pragma unroll
    for (int i = 0; i < kTaps; ++i) {
      columns_[i] = ColumnAt(i);
      if (kKind == Rows::kEven && kTaps > 1) top_[i] = step_.rows().TapAt(job.coefficients, 0, i);
    }
  }

  // Makes kRows elements from the one that is at `position` on the row axis.
  template <int kRows>
  __device__ void Make(int32_t position, int32_t element) const {
    Tap firsts[kRows];
    float values[kRows] = {};
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      firsts[r] = RowTap(position + r * job_.row.step, 0);
      if constexpr (kTaps != kAnyTaps)
        values[r] = JoinFixed(position + r * job_.row.step, firsts[r]);
    }
    if constexpr (kTaps == kAnyTaps) JoinAny(position, values);
    if constexpr (kReducer == Reducer::kMean) Divide(firsts, values);
    step_.after.Apply(job_.coefficients, lane_.channel, values, kRows);
    if (kGuarded && !step_.all_inside) {
      const auto fill = FromWord<float>(step_.FillAt(job_.coefficients, lane_.channel));
#pragma unroll
      for (int r = 0; r < kRows; ++r)
        values[r] = lane_.filled || firsts[r].offset == Tap::kFilled ? fill : values[r];
    }
    WithTunedType(step_.output_type, [&](auto t) {
      auto* target = Advance(static_cast<decltype(t)*>(job_.output), element);
#pragma unroll
      for (int r = 0; r < kRows; ++r)
        *Advance(target, r * job_.row.stride.value()) = ToPixel<decltype(t)>(values[r]);
    });
  }

 private:
  struct Column {
    const T* source;
    float weight;
    bool inside;
  };

  __device__ Column ColumnAt(int i) const {
    const Tap tap = step_.columns().TapAt(job_.coefficients, lane_.column, i);
    const bool inside = tap.inside() && !lane_.outside;
    return {Advance(source_, inside ? tap.offset : 0), tap.weight, inside};
  }

  __device__ Tap RowTap(int32_t position, int tap) const {
    const FilterAxis& rows = step_.rows();
    if (kKind == Rows::kEven) return {top_[tap].offset + position * rows.stride, top_[tap].weight};
    if (kTaps <= 1 && rows.table == FilterAxis::kNoTable) return {position * rows.stride};
    const int2* table = static_cast<const int2*>(job_.coefficients) + rows.table;
    return BitCast<Tap>(
        __ldg(Advance(table, position * (kTaps == kAnyTaps ? rows.taps : kTaps)) + tap));
  }

  __device__ Value Read(Tap row, const Column& column) const {
    if (kGuarded && !(row.inside() && column.inside)) return outside_;
    if constexpr (std::is_integral_v<Value>) return __ldg(Advance(column.source, row.offset));
    return LoadPixel(Advance(column.source, row.offset));
  }

  static __device__ Value Add(bool first, Value total, Value value, float weight) {
    const Value term = Term<kReducer, Value>(value, weight);
    return first ? term : Combine<kReducer>(total, term);
  }

  __device__ float JoinFixed(int32_t position, Tap first) const {
    Tap rows[kTaps > 0 ? kTaps : 1] = {first};
#pragma unroll
    for (int i = 1; i < kTaps; ++i) rows[i] = RowTap(position, i);
    Value total = 0;
#pragma unroll
    for (int k = 0; k < kTaps; ++k) {
      Value column = 0;
#pragma unroll
      for (int i = 0; i < kTaps; ++i)
        column = Add(i == 0, column, Read(rows[i], columns_[k]), rows[i].weight);
      total = Add(k == 0, total, column, columns_[k].weight);
    }
    return total;
  }

  template <int kRows>
  __device__ void JoinAny(int32_t position, float (&totals)[kRows]) const {
#pragma unroll 1
    for (int k = 0; k < step_.columns().taps; ++k) {
      const Column column = ColumnAt(k);
      float columns[kRows] = {};
#pragma unroll 1
      for (int i = 0; i < step_.rows().taps; ++i) {
        Tap rows[kRows];
        float values[kRows];
#pragma unroll
        for (int r = 0; r < kRows; ++r) {
          rows[r] = RowTap(position + r * job_.row.step, i);
          values[r] = Read(rows[r], column);
        }
        if (step_.before.size > 0) {
          step_.before.Apply(job_.coefficients, lane_.channel, values, kRows);
#pragma unroll
          for (int r = 0; r < kRows; ++r)
            values[r] = rows[r].inside() && column.inside ? values[r] : outside_;
        }
#pragma unroll
        for (int r = 0; r < kRows; ++r)
          columns[r] = Add(i == 0, columns[r], values[r], rows[r].weight);
      }
#pragma unroll
      for (int r = 0; r < kRows; ++r) totals[r] = Add(k == 0, totals[r], columns[r], column.weight);
    }
  }

  template <int kRows>
  __device__ void Divide(const Tap (&rows)[kRows], float (&totals)[kRows]) const {
    const float share = (kTaps == kAnyTaps ? ColumnAt(0) : columns_[0]).weight;
    if (step_.divides_by_powers_of_two) {
      // Negating the exponent gives the exact reciprocal.
#pragma unroll
      for (int r = 0; r < kRows; ++r)
        totals[r] *=
            BitCast<float>(2 * BitCast<int32_t>(1.0F) - BitCast<int32_t>(rows[r].weight * share));
    } else {
#pragma unroll
      for (int r = 0; r < kRows; ++r) totals[r] /= rows[r].weight * share;
    }
  }

  const Job& job_;
  const FilterStep& step_;
  const FilterLane lane_;
  const T* const source_;
  const float outside_;
  Column columns_[kTaps > 0 ? kTaps : 1];
  Tap top_[kTaps > 0 ? kTaps : 1];  // The first row's, if the rows are even.
};

template <typename T, Reducer kReducer, int kTaps, Rows kKind>
__global__ void __launch_bounds__(kBlockThreads, kTaps == 1 ? ResidentBlocks(6) : 4)
    FilterLanes(const __grid_constant__ Job job) {
  using MyLane = Lane<T, kReducer, kTaps, kKind>;
  const uint32_t index = blockIdx.x * kBlockThreads + threadIdx.x;
  if (index >= job.lanes) return;
  const int32_t pitch = job.row.stride.value();
  const int32_t first = index + job.row.stride.Quotient(index) * pitch * (job.row.size.value() - 1);
  const MyLane lane(job, first);
  const int32_t top = job.step.PositionOf(job.step.rows(), first);

  int32_t row = blockIdx.y * job.rows_per_thread;
  const int32_t end = row + min(job.rows_per_thread, job.row.size.value() - row);
#pragma unroll 1
  for (; row <= end - MyLane::kBatch; row += MyLane::kBatch)
    lane.template Make<MyLane::kBatch>(top + row * job.row.step, first + row * pitch);
#pragma unroll 1
  for (; row < end; ++row) lane.template Make<1>(top + row * job.row.step, first + row * pitch);
}

__global__ void FilterEach(const __grid_constant__ FilterStep step,
                           const __grid_constant__ StepBuffers buffers) {
  GeneralFilter filter(step, buffers);
  ForEachElement(static_cast<uint32_t>(step.elements),
                 [&](uint32_t element) { filter.Compute(element); });
}

using Kernel = void (*)(Job);

template <typename T, Reducer kReducer>
Kernel WindowKernel(const FilterStep& step) {
  const bool is_square = step.before.size == 0 && step.rows().taps == step.columns().taps;
  const int taps = is_square ? step.rows().taps : kAnyTaps;
  if constexpr (kReducer != Reducer::kWeighted) {
    if (taps == 2 && step.all_inside && step.rows().even)
      return FilterLanes<T, kReducer, 2, Rows::kEven>;
    // A maximum repeats a tap in place of its padding, but a mean cannot.
    constexpr Rows kKind = kReducer == Reducer::kMean ? Rows::kGuarded : Rows::kListed;
    if (taps == 3 && (kKind == Rows::kGuarded || step.all_inside))
      return FilterLanes<T, kReducer, 3, kKind>;
  }
  if (taps == 2 && step.all_inside) return FilterLanes<T, kReducer, 2, Rows::kListed>;
  return FilterLanes<T, kReducer, kAnyTaps, Rows::kGuarded>;
}

template <typename T>
Kernel CopyKernel(const FilterStep& step) {
  const bool plain = step.all_inside && step.rows().table == FilterAxis::kNoTable;
  return plain ? FilterLanes<T, Reducer::kCopy, 1, Rows::kEven>
               : FilterLanes<T, Reducer::kCopy, 1, Rows::kGuarded>;
}

template <typename T>
Kernel KernelFor(const FilterStep& step) {
  if (step.reducer == Reducer::kMax) return WindowKernel<T, Reducer::kMax>(step);
  if (step.reducer == Reducer::kMean) return WindowKernel<T, Reducer::kMean>(step);
  if (step.reducer == Reducer::kWeighted) return WindowKernel<T, Reducer::kWeighted>(step);
  return CopyKernel<T>(step);
}

Kernel KernelFor(const FilterStep& step) {
  if (step.input_type == DataType::kUint16) return CopyKernel<uint16_t>(step);
  if (step.input_type == DataType::kUint8) return KernelFor<uint8_t>(step);
  return step.input_type == DataType::kFp16 ? KernelFor<Half>(step) : KernelFor<float>(step);
}

}  // namespace

void Launch(const FilterStep& step, const StepArgs& args, const Queue& queue) {
  if (!step.tuned) {
    const int blocks =
        BlocksFor(CeilDiv(step.elements, kBlockThreads), kBlockThreads, queue.limits);
    FilterEach<<<blocks, kBlockThreads, 0, queue.stream>>>(step, args.buffers());
    return;
  }
  if (LaunchTiles(step, args, queue)) return;
  const SubAxis row = step.rows().end_sub_axis > 0 ? step.sub_axes[0] : SubAxis{};
  const int64_t lanes = step.elements / row.size.value();
  const int64_t across = CeilDiv(lanes, kBlockThreads);
  const int rows = RowsPerThread(across, row.size.value(), 8, queue.limits);
  const Job job{
      step,           row, static_cast<uint32_t>(lanes), rows, args.inputs[0], args.coefficients,
      args.outputs[0]};
  const Kernel kernel = KernelFor(step);
  const dim3 grid(across, CeilDiv(row.size.value(), rows));
  kernel<<<grid, kBlockThreads, 0, queue.stream>>>(job);
}

}  // namespace fenc::cuda
