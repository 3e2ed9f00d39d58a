#include <algorithm>
#include <numeric>

#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/pixel.cuh"

namespace fenc::cuda {
namespace {

constexpr int kBatch = 8;  // Loads in flight. They are added in FP32, and their sums in FP64.
constexpr int kPackWidth = 4;
constexpr int kBlocksPerMultiprocessor = 4;

struct Job {
  ReduceStep step;
  // To be loaded in packs, a row that is no whole number of them is joined with the next few.
  int32_t rows_joined;
  int32_t parts;
  int32_t part_length;  // In joined rows.
  const void* input;
  const void* coefficients;
  double* totals;  // [outer, inner, parts], if there are several parts.
  void* output;
};

// A maximum stays in FP32, as most GPUs are slow in FP64.
template <Reducer kReducer>
using Total = std::conditional_t<kReducer == Reducer::kMax, float, double>;

// Joins each column of the block's totals into the first row. Every thread has written its own.
template <Reducer kReducer>
__device__ void JoinRows(Total<kReducer>* totals, uint32_t rows, uint32_t columns) {
  __syncthreads();
  for (; rows > 1; rows = (rows + 1) / 2) {
    for (uint32_t i = threadIdx.y * blockDim.x + threadIdx.x; i < rows / 2 * columns;
         i += blockDim.x * blockDim.y)
      totals[i] = Combine<kReducer>(totals[i], totals[i + (rows + 1) / 2 * columns]);
    __syncthreads();
  }
}

template <Reducer kReducer>
__device__ void Finish(const Job& job, int32_t element, Total<kReducer> total) {
  if (kReducer == Reducer::kMean) total /= job.step.length;
  WithTunedType(job.step.output_type, [&](auto t) {
    static_cast<decltype(t)*>(job.output)[element] =
        ToPixel<decltype(t)>(static_cast<float>(total));
  });
}

// Reduces kWidth neighbouring columns of the rows `row`, `row` + blockDim.y and so on, up to `end`.
template <Reducer kReducer, int kWidth, typename T>
__device__ void ReduceColumns(const Job& job, uint32_t outer, uint32_t column, uint32_t row,
                              uint32_t end, Total<kReducer> (&totals)[kWidth]) {
  const ReduceStep& step = job.step;
  const auto inner = static_cast<uint32_t>(step.inner);
  const T* source = static_cast<const T*>(job.input) + (outer * step.length * inner + column);
  int channels[kWidth];
#pragma unroll
  for (int k = 0; k < kWidth; ++k)
    channels[k] = step.before.channels > 1 ? step.ChannelOf(outer, (column + k) % inner) : 0;
  // Only the last batch of a thread may be short.
  const auto add_batch = [&](auto is_short) {
    Pack<T, kWidth> packs[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const uint32_t mine = row + i * blockDim.y;
      packs[i] = LoadPack<kWidth>(
          Advance(source, (is_short ? min(mine, end - 1) : mine) * inner * job.rows_joined));
    }
#pragma unroll
    for (int k = 0; k < kWidth; ++k) {
      float values[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) values[i] = FromPixel(packs[i].values[k]);
      step.before.Apply(job.coefficients, channels[k], values, kBatch);
      float batch = values[0];
#pragma unroll
      for (int i = 1; i < kBatch; ++i) {
        const bool repeats = is_short && row + i * blockDim.y >= end;
        batch = Combine<kReducer>(batch, kReducer == Reducer::kMean && repeats ? -0.0F : values[i]);
      }
      totals[k] = Combine<kReducer, Total<kReducer>>(totals[k], batch);
    }
  };
  for (; row + (kBatch - 1) * blockDim.y < end; row += kBatch * blockDim.y)
    add_batch(std::false_type{});
  if (row < end) add_batch(std::true_type{});
}

// A block reduces one part of blockDim.x neighbouring packs, blockDim.y rows at a time. If rows are
// joined, one block covers them whole.
template <typename T, Reducer kReducer, int kWidth>
__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor)
    ReduceParts(const __grid_constant__ Job job) {
  const auto inner = static_cast<uint32_t>(job.step.inner);
  const uint32_t columns = blockDim.x * kWidth / job.rows_joined;
  const uint32_t tiles_across = (inner + columns - 1) / columns;
  const uint32_t first = blockIdx.x % tiles_across * columns;
  const uint32_t part = blockIdx.x / tiles_across % job.parts;
  const uint32_t outer = blockIdx.x / tiles_across / job.parts;
  const uint32_t column = first + threadIdx.x * kWidth;

  Total<kReducer> own[kWidth];
  for (auto& total : own) total = kEmptyTotal<kReducer>;
  if (column < inner * job.rows_joined) {
    const uint32_t length = static_cast<uint32_t>(job.step.length) / job.rows_joined;
    ReduceColumns<kReducer, kWidth, T>(job, outer, column, part * job.part_length + threadIdx.y,
                                       min((part + 1) * job.part_length, length), own);
  }
  __shared__ Total<kReducer> totals[kBlockThreads * kWidth];
  const uint32_t thread = threadIdx.y * blockDim.x + threadIdx.x;
#pragma unroll
  for (int k = 0; k < kWidth; ++k) totals[thread * kWidth + k] = own[k];
  JoinRows<kReducer>(totals, blockDim.y * job.rows_joined, columns);
  for (uint32_t i = thread; i < min(columns, inner - first); i += blockDim.x * blockDim.y) {
    const int32_t element = outer * inner + first + i;
    if (job.parts == 1) {
      Finish<kReducer>(job, element, totals[i]);
    } else {
      job.totals[int64_t{element} * job.parts + part] = totals[i];
    }
  }
}

// A block finishes blockDim.x output elements.
template <Reducer kReducer>
__global__ void JoinParts(const __grid_constant__ Job job) {
  const int64_t element = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const bool present = element < job.step.outer * job.step.inner;
  Total<kReducer> total = kEmptyTotal<kReducer>;
  for (int part = threadIdx.y; present && part < job.parts; part += blockDim.y)
    total = Combine<kReducer, Total<kReducer>>(total, job.totals[element * job.parts + part]);
  __shared__ Total<kReducer> totals[kBlockThreads];
  totals[threadIdx.y * blockDim.x + threadIdx.x] = total;
  JoinRows<kReducer>(totals, blockDim.y, blockDim.x);
  if (present && threadIdx.y == 0) Finish<kReducer>(job, element, totals[threadIdx.x]);
}

template <typename T, Reducer kReducer>
void LaunchAs(const ReduceStep& step, const StepArgs& args, const Queue& queue) {
  const int64_t to_join = kPackWidth / std::gcd(step.inner, kPackWidth);
  const bool packs = Pack<T, kPackWidth>::Aligns(args.inputs[0]) && step.length % to_join == 0 &&
                     (to_join == 1 || step.inner * to_join <= kBlockThreads * kPackWidth);
  const int64_t joined = packs ? to_join : 1;
  const int64_t across = step.inner * joined / (packs ? kPackWidth : 1);
  const int64_t columns = CeilDiv(across, CeilDiv(across, kBlockThreads));
  // Each block ends by joining its threads' totals, so there are no more than can run at once.
  const int64_t resident = int64_t{kBlocksPerMultiprocessor} * queue.limits.multiprocessors;
  const int64_t tiles = step.outer * CeilDiv(across, columns);
  const int64_t parts = std::clamp<int64_t>(resident / tiles, 1, step.Parts());
  const Job job{step,
                static_cast<int32_t>(joined),
                static_cast<int32_t>(parts),
                static_cast<int32_t>(CeilDiv(step.length / joined, parts)),
                args.inputs[0],
                args.coefficients,
                static_cast<double*>(args.workspace),
                args.outputs[0]};
  const dim3 block(columns, std::min(CeilDiv(job.part_length, kBatch), kBlockThreads / columns));
  const int64_t blocks = tiles * parts;
  const auto kernel = packs ? ReduceParts<T, kReducer, kPackWidth> : ReduceParts<T, kReducer, 1>;
  kernel<<<blocks, block, 0, queue.stream>>>(job);
  if (job.parts == 1) return;
  const dim3 joiners(4, kBlockThreads / 4);
  const int64_t groups = CeilDiv(step.outer * step.inner, joiners.x);
  JoinParts<kReducer><<<groups, joiners, 0, queue.stream>>>(job);
}

template <typename T>
void LaunchAs(const ReduceStep& step, const StepArgs& args, const Queue& queue) {
  step.reducer == Reducer::kMax ? LaunchAs<T, Reducer::kMax>(step, args, queue)
                                : LaunchAs<T, Reducer::kMean>(step, args, queue);
}

}  // namespace

void Launch(const ReduceStep& step, const StepArgs& args, const Queue& queue) {
  if (step.input_type == DataType::kUint8) return LaunchAs<uint8_t>(step, args, queue);
  step.input_type == DataType::kFp16 ? LaunchAs<Half>(step, args, queue)
                                     : LaunchAs<float>(step, args, queue);
}

}  // namespace fenc::cuda
