#include <algorithm>

#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/kernels.h"

namespace fenc::cuda {
namespace {

constexpr int kMostThreads = 1024;
constexpr int kMostColumns = 64;

// A block reduces blockDim.x neighbouring columns, taking blockDim.y rows at a time.
template <typename Op, typename T = typename Op::Element>
__global__ void __launch_bounds__(kMostThreads)
    Reduce(ReduceStep step, const T* __restrict__ input, T* __restrict__ output) {
  __shared__ typename Op::Total totals[kMostThreads];
  auto& mine = totals[threadIdx.y * blockDim.x + threadIdx.x];
  const int64_t tiles_across = CeilDiv(step.inner, blockDim.x);
  for (int64_t tile = blockIdx.x; tile < step.outer * tiles_across; tile += gridDim.x) {
    const int64_t outer = tile / tiles_across;
    const int64_t column = tile % tiles_across * blockDim.x + threadIdx.x;
    auto total = Op::Start();
    if (column < step.inner) {
      const T* source = input + outer * step.length * step.inner + column;
#pragma unroll 4
      for (int64_t row = threadIdx.y; row < step.length; row += blockDim.y) {
        total = Op::Join(total, Op::Read(source[row * step.inner]));
      }
    }
    mine = total;
    for (unsigned rows = blockDim.y; rows > 1; rows = (rows + 1) / 2) {
      __syncthreads();
      if (threadIdx.y < rows / 2) mine = Op::Join(mine, (&mine)[(rows + 1) / 2 * blockDim.x]);
    }
    if (threadIdx.y == 0 && column < step.inner) {
      output[outer * step.inner + column] = Op::Finish(mine, step.length);
    }
    __syncthreads();
  }
}

template <typename Op, typename T = typename Op::Element>
void LaunchAs(const ReduceStep& step, const StepArgs& args, const Queue& queue) {
  const auto columns = static_cast<int>(std::min<int64_t>(step.inner, kMostColumns));
  const auto rows =
      static_cast<int>(std::clamp<int64_t>(step.length / 4, 1, kMostThreads / columns));
  const int blocks =
      BlocksFor(step.outer * CeilDiv(step.inner, columns), columns * rows, queue.chip);
  Reduce<Op><<<blocks, dim3(columns, rows), 0, queue.stream>>>(
      step, static_cast<const T*>(args.inputs[0]), static_cast<T*>(args.outputs[0]));
}

}  // namespace

void Launch(const ReduceStep& step, const StepArgs& args, const Queue& queue) {
  WithReducer<double>(step.reducer, step.type,
                      [&](auto op) { LaunchAs<decltype(op)>(step, args, queue); });
}

}  // namespace fenc::cuda
