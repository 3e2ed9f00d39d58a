// A thread owns one lane of the output and goes down its rows, several at a time. Neighbouring
// threads write neighbouring elements, and L1 gathers their scattered reads. What depends on the
// lane alone is worked out once.

#include <algorithm>

#include "kernels/core/general_filter.h"
#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/pixel.cuh"

namespace fenc::cuda {
namespace {

constexpr int kAnyTaps = 0;

struct Job {
  FilterStep step;
  Digit row;  // The digit that a thread goes down.
  uint32_t lanes;
  int32_t rows_per_thread;
  const void* input;
  const void* coefficients;
  void* output;
};

// The windows of one lane. With two taps, all must be inside.
template <typename T, Reducer kReducer, int kTaps>
class LaneWindows {
 public:
  // Enough to keep memory busy, and few enough for the registers.
  static constexpr int kRows = kTaps == 1 ? 8 : kTaps == 3 ? 2 : 4;

  __device__ LaneWindows(const Job& job, const FilterLane& lane)
      : job_(job),
        lane_(lane),
        source_(static_cast<const T*>(job.input) + lane.offset),
        outside_(FromWord<float>(job.step.OutsideAt(job.coefficients, lane.channel))) {
#pragma unroll
    for (int i = 0; i < kTaps; ++i) columns_[i] = ColumnTap(i);
  }

  // Returns a bit for each row that is filled.
  __device__ uint32_t Reduce(const int32_t (&positions)[kRows], float (&totals)[kRows]) const {
    Tap first_taps[kRows];
    uint32_t filled = 0;
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      first_taps[r] = RowTap(positions[r], 0);
      if (kTaps != 2 && first_taps[r].offset == Tap::kFilled) filled |= 1U << r;
    }
    if constexpr (kTaps == kAnyTaps) {
      ReduceAny(positions, totals);
    } else {
#pragma unroll
      for (int r = 0; r < kRows; ++r) totals[r] = ReduceFixed(positions[r], first_taps[r]);
    }
    if constexpr (kReducer == Reducer::kMean) {
      const float share = (kTaps == kAnyTaps ? ColumnTap(0) : columns_[0]).weight;
#pragma unroll
      for (int r = 0; r < kRows; ++r) totals[r] /= first_taps[r].weight * share;
    }
    return filled;
  }

 private:
  __device__ Tap RowTap(int32_t position, int tap) const {
    const FilterAxis& rows = job_.step.rows();
    if (kTaps <= 1) return rows.TapAt(job_.coefficients, position, tap);
    const int2* table = static_cast<const int2*>(job_.coefficients) + rows.table;
    return BitCast<Tap>(__ldg(table + position * kTaps + tap));
  }

  __device__ Tap ColumnTap(int i) const {
    Tap tap = job_.step.columns().TapAt(job_.coefficients, lane_.column, i);
    if (lane_.outside) tap.offset = Tap::kOutside;
    return tap;
  }

  __device__ float Read(Tap row, Tap column) const {
    if (kTaps != 2 && !(row.inside() && column.inside())) return outside_;
    return LoadPixel(source_ + (row.offset + column.offset));
  }

  static __device__ float Add(bool first, float total, float value, float weight) {
    const float term = Term<kReducer>(value, weight);
    return first ? term : Join<kReducer>(total, term);
  }

  __device__ float ReduceFixed(int32_t position, Tap first) const {
    Tap rows[kTaps > 0 ? kTaps : 1] = {first};
#pragma unroll
    for (int i = 1; i < kTaps; ++i) rows[i] = RowTap(position, i);
    float total = 0;
#pragma unroll
    for (int k = 0; k < kTaps; ++k) {
      float column = 0;
#pragma unroll
      for (int i = 0; i < kTaps; ++i)
        column = Add(i == 0, column, Read(rows[i], columns_[k]), rows[i].weight);
      total = Add(k == 0, total, column, columns_[k].weight);
    }
    return total;
  }

  __device__ void ReduceAny(const int32_t (&positions)[kRows], float (&totals)[kRows]) const {
    const FilterStep& step = job_.step;
    for (int k = 0; k < step.columns().taps; ++k) {
      const Tap column = ColumnTap(k);
      float columns[kRows] = {};
      for (int i = 0; i < step.rows().taps; ++i) {
        Tap rows[kRows];
        float values[kRows];
#pragma unroll
        for (int r = 0; r < kRows; ++r) {
          rows[r] = RowTap(positions[r], i);
          values[r] = Read(rows[r], column);
        }
        if (step.before.size > 0) {
          step.before.Apply(job_.coefficients, lane_.channel, values, kRows);
#pragma unroll
          for (int r = 0; r < kRows; ++r)
            values[r] = rows[r].inside() && column.inside() ? values[r] : outside_;
        }
#pragma unroll
        for (int r = 0; r < kRows; ++r)
          columns[r] = Add(i == 0, columns[r], values[r], rows[r].weight);
      }
#pragma unroll
      for (int r = 0; r < kRows; ++r) totals[r] = Add(k == 0, totals[r], columns[r], column.weight);
    }
  }

  const Job& job_;
  const FilterLane lane_;
  const T* const source_;
  const float outside_;
  Tap columns_[kTaps > 0 ? kTaps : 1];
};

template <typename T, Reducer kReducer, int kTaps>
__global__ void __launch_bounds__(kBlockThreads, 5) FilterLanes(const __grid_constant__ Job job) {
  using Windows = LaneWindows<T, kReducer, kTaps>;
  constexpr int kRows = Windows::kRows;
  const FilterStep& step = job.step;
  const uint32_t index = blockIdx.x * kBlockThreads + threadIdx.x;
  if (index >= job.lanes) return;
  const int32_t pitch = job.row.stride.value();
  const int32_t element =
      index + job.row.stride.Quotient(index) * pitch * (job.row.size.value() - 1);
  const FilterLane lane = step.LaneOf(job.coefficients, element);
  const Windows windows(job, lane);
  const int32_t top = step.PositionOf(step.rows(), element);

  const int32_t begin = blockIdx.y * job.rows_per_thread;
  const int32_t count = min(job.rows_per_thread, job.row.size.value() - begin);
  for (int32_t done = 0; done < count; done += kRows) {
    int32_t positions[kRows];
    float values[kRows] = {};
#pragma unroll
    for (int r = 0; r < kRows; ++r)
      positions[r] = top + (begin + min(done + r, count - 1)) * job.row.step;
    const uint32_t filled = windows.Reduce(positions, values) | (lane.filled ? ~0U : 0);
    step.after.Apply(job.coefficients, lane.channel, values, kRows);
    if (filled != 0) {
      const auto fill = FromWord<float>(step.FillAt(job.coefficients, lane.channel));
#pragma unroll
      for (int r = 0; r < kRows; ++r) values[r] = filled >> r & 1 ? fill : values[r];
    }
    WithPlanarType(step.output_type, [&](auto t) {
      using Out = decltype(t);
      Out* target = static_cast<Out*>(job.output) + (element + (begin + done) * pitch);
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        if (done + r < count) target[r * pitch] = ToPixel<Out>(values[r]);
      }
    });
  }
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
  const int taps = step.rows().taps;
  if (step.before.size > 0 || taps != step.columns().taps)
    return FilterLanes<T, kReducer, kAnyTaps>;
  if (taps == 2 && step.all_inside) return FilterLanes<T, kReducer, 2>;
  if constexpr (kReducer != Reducer::kWeighted) {
    if (taps == 3) return FilterLanes<T, kReducer, 3>;
  }
  return FilterLanes<T, kReducer, kAnyTaps>;
}

template <typename T>
Kernel KernelFor(const FilterStep& step) {
  if (step.reducer == Reducer::kMax) return WindowKernel<T, Reducer::kMax>(step);
  if (step.reducer == Reducer::kMean) return WindowKernel<T, Reducer::kMean>(step);
  if (step.reducer == Reducer::kWeighted) return WindowKernel<T, Reducer::kWeighted>(step);
  return FilterLanes<T, Reducer::kCopy, 1>;
}

Kernel KernelFor(const FilterStep& step) {
  if (step.input_type == DType::kUint16) return FilterLanes<uint16_t, Reducer::kCopy, 1>;
  if (step.input_type == DType::kUint8) return KernelFor<uint8_t>(step);
  return step.input_type == DType::kFloat16 ? KernelFor<Half>(step) : KernelFor<float>(step);
}

}  // namespace

void Launch(const FilterStep& step, const StepArgs& args, const Queue& queue) {
  if (!step.planar) {
    const int blocks = BlocksFor(CeilDiv(step.elements, kBlockThreads), kBlockThreads, queue.chip);
    FilterEach<<<blocks, kBlockThreads, 0, queue.stream>>>(step, args.buffers());
    return;
  }
  const Digit row = step.rows().end_digit > 0 ? step.digits[0] : Digit{};
  const int64_t lanes = step.elements / row.size.value();
  const int64_t across = CeilDiv(lanes, kBlockThreads);
  const int rows = RowsPerThread(across, row.size.value(), 8, queue.chip);
  const Job job{
      step,           row, static_cast<uint32_t>(lanes), rows, args.inputs[0], args.coefficients,
      args.outputs[0]};
  const Kernel kernel = KernelFor(step);
  const dim3 grid(across, CeilDiv(row.size.value(), rows));
  kernel<<<grid, kBlockThreads, 0, queue.stream>>>(job);
}

}  // namespace fenc::cuda
