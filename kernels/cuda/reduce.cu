#include <algorithm>

#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/pixel.cuh"

namespace fenc::cuda {
namespace {

constexpr int kBatch = 8;  // Loads in flight. They are added in FP32, and their sums in FP64.

struct Job {
  ReduceStep step;
  int32_t parts;
  int32_t part_length;
  const void* input;
  const void* coefficients;
  double* totals;  // [outer, inner, parts], if there are several parts.
  void* output;
};

// A maximum stays in FP32, as most GPUs are slow in FP64.
template <Reducer kReducer>
using Total = std::conditional_t<kReducer == Reducer::kMax, float, double>;

// Joins the totals of each column of the block's threads. The result is valid in its first row.
template <Reducer kReducer>
__device__ Total<kReducer> JoinRows(Total<kReducer> total) {
  __shared__ Total<kReducer> totals[kBlockThreads];
  auto& mine = totals[threadIdx.y * blockDim.x + threadIdx.x];
  mine = total;
  for (unsigned rows = blockDim.y; rows > 1; rows = (rows + 1) / 2) {
    __syncthreads();
    if (threadIdx.y < rows / 2)
      mine = Combine<kReducer>(mine, (&mine)[(rows + 1) / 2 * blockDim.x]);
  }
  return mine;
}

template <Reducer kReducer>
__device__ void Finish(const Job& job, int32_t element, Total<kReducer> total) {
  if (kReducer == Reducer::kMean) total /= job.step.length;
  WithTunedType(job.step.output_type, [&](auto t) {
    static_cast<decltype(t)*>(job.output)[element] =
        ToPixel<decltype(t)>(static_cast<float>(total));
  });
}

// A block reduces one part of blockDim.x neighbouring columns, blockDim.y rows at a time.
template <typename T, Reducer kReducer>
__global__ void __launch_bounds__(kBlockThreads) ReduceParts(const __grid_constant__ Job job) {
  const ReduceStep& step = job.step;
  const auto inner = static_cast<uint32_t>(step.inner);
  const uint32_t tiles_across = (inner + blockDim.x - 1) / blockDim.x;
  const uint32_t column = blockIdx.x % tiles_across * blockDim.x + threadIdx.x;
  const uint32_t part = blockIdx.x / tiles_across % job.parts;
  const uint32_t outer = blockIdx.x / tiles_across / job.parts;
  const int channel = step.before.channels > 1 ? step.ChannelOf(outer, column) : 0;
  const T* source = static_cast<const T*>(job.input) + (outer * step.length * inner + column);
  const uint32_t end = min((part + 1) * job.part_length, static_cast<uint32_t>(step.length));

  Total<kReducer> total = kEmptyTotal<kReducer>;
  // Only the last batch of a thread may be short.
  const auto add_batch = [&](uint32_t row, auto is_short) {
    float values[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const uint32_t mine = row + i * blockDim.y;
      values[i] = LoadPixel(Advance(source, (is_short ? min(mine, end - 1) : mine) * inner));
    }
    step.before.Apply(job.coefficients, channel, values, kBatch);
    float batch = values[0];
#pragma unroll
    for (int i = 1; i < kBatch; ++i) {
      const bool repeats = is_short && row + i * blockDim.y >= end;
      batch = Combine<kReducer>(batch, kReducer == Reducer::kMean && repeats ? -0.0F : values[i]);
    }
    total = Combine<kReducer, Total<kReducer>>(total, batch);
  };
  if (column < inner) {
    uint32_t row = part * job.part_length + threadIdx.y;
    for (; row + (kBatch - 1) * blockDim.y < end; row += kBatch * blockDim.y)
      add_batch(row, std::false_type{});
    if (row < end) add_batch(row, std::true_type{});
  }
  total = JoinRows<kReducer>(total);
  if (threadIdx.y > 0 || column >= inner) return;
  const int32_t element = outer * inner + column;
  if (job.parts == 1) return Finish<kReducer>(job, element, total);
  job.totals[int64_t{element} * job.parts + part] = total;
}

// A block finishes blockDim.x output elements.
template <Reducer kReducer>
__global__ void JoinParts(const __grid_constant__ Job job) {
  const int64_t element = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const bool present = element < job.step.outer * job.step.inner;
  Total<kReducer> total = kEmptyTotal<kReducer>;
  for (int part = threadIdx.y; present && part < job.parts; part += blockDim.y)
    total = Combine<kReducer, Total<kReducer>>(total, job.totals[element * job.parts + part]);
  total = JoinRows<kReducer>(total);
  if (present && threadIdx.y == 0) Finish<kReducer>(job, element, total);
}

template <Reducer kReducer>
void LaunchAs(const Job& job, const Queue& queue) {
  const ReduceStep& step = job.step;
  const int64_t columns = CeilDiv(step.inner, CeilDiv(step.inner, kBlockThreads));
  const dim3 block(columns, std::min(CeilDiv(job.part_length, kBatch), kBlockThreads / columns));
  const int64_t blocks = step.outer * job.parts * CeilDiv(step.inner, columns);
  void (*kernel)(Job) = ReduceParts<float, kReducer>;
  if (step.input_type == DataType::kUint8) kernel = ReduceParts<uint8_t, kReducer>;
  if (step.input_type == DataType::kFp16) kernel = ReduceParts<Half, kReducer>;
  kernel<<<blocks, block, 0, queue.stream>>>(job);
  if (job.parts == 1) return;
  const dim3 joiners(4, kBlockThreads / 4);
  const int64_t groups = CeilDiv(step.outer * step.inner, joiners.x);
  JoinParts<kReducer><<<groups, joiners, 0, queue.stream>>>(job);
}

}  // namespace

void Launch(const ReduceStep& step, const StepArgs& args, const Queue& queue) {
  const Job job{step,
                static_cast<int32_t>(step.Parts()),
                static_cast<int32_t>(CeilDiv(step.length, step.Parts())),
                args.inputs[0],
                args.coefficients,
                static_cast<double*>(args.workspace),
                args.outputs[0]};
  step.reducer == Reducer::kMax ? LaunchAs<Reducer::kMax>(job, queue)
                                : LaunchAs<Reducer::kMean>(job, queue);
}

}  // namespace fenc::cuda
