#include <algorithm>
#include <bit>

#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/kernels.h"

namespace fenc::cuda {
namespace {

// 2^share_bits neighbouring threads share a pixel, and take its channels in turn.
template <typename T, int kAxes, int kTaps>
__global__ void __launch_bounds__(kBlockThreads)
    Sample(const __grid_constant__ SampleStep step, int share_bits, const T* __restrict__ images,
           const ComputeType<T>* __restrict__ grid, T* __restrict__ output) {
  const uint32_t thread = blockIdx.x * kBlockThreads + threadIdx.x;
  const int32_t pixel = thread >> share_bits;
  if (pixel >= step.images * step.output_pixels) return;
  const int32_t sharers = 1 << share_bits;
  step.Sample<kAxes, kTaps>(images, grid, pixel, thread & (sharers - 1), sharers, output);
}

}  // namespace

void Launch(const SampleStep& step, const StepArgs& args, const Queue& queue) {
  // At least three channels each repay the work of placing the taps.
  const int share_bits = std::bit_width(std::clamp(step.channels / 3U, 1U, 8U)) - 1;
  const int64_t threads = int64_t{step.images} * step.output_pixels << share_bits;
  const int64_t blocks = CeilDiv(threads, kBlockThreads);
  WithSampler(step, [&](auto t, auto axes, auto taps) {
    using T = decltype(t);
    Sample<T, decltype(axes)::value, decltype(taps)::value>
        <<<blocks, kBlockThreads, 0, queue.stream>>>(
            step, share_bits, static_cast<const T*>(args.inputs[0]),
            static_cast<const ComputeType<T>*>(args.inputs[1]), static_cast<T*>(args.outputs[0]));
  });
}

}  // namespace fenc::cuda
