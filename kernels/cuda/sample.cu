#include <algorithm>

#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/kernels.h"

namespace fenc::cuda {
namespace {

constexpr int kPackWidth = 4;

// Neighbouring threads share a pixel, and take its packs of channels in turn.
template <typename T, int kAxes, int kTaps, int kWidth>
__global__ void __launch_bounds__(kBlockThreads)
    Sample(const __grid_constant__ SampleStep step, Divisor sharers, const T* __restrict__ images,
           const void* __restrict__ grid, T* __restrict__ output) {
  const uint32_t thread = blockIdx.x * kBlockThreads + threadIdx.x;
  if (thread >= static_cast<uint32_t>(step.images * step.output_pixels * sharers.value())) return;
  step.Sample<kAxes, kTaps, kWidth>(images, grid, sharers.Quotient(thread),
                                    sharers.Remainder(thread), sharers.value(), output);
}

}  // namespace

void Launch(const SampleStep& step, const StepArgs& args, const Queue& queue) {
  WithSampler(step, [&](auto t, auto axes, auto taps) {
    using T = decltype(t);
    constexpr int kAxes = decltype(axes)::value;
    constexpr int kTaps = decltype(taps)::value;
    // Only the usual cases are worth a second kernel.
    constexpr int kWidth = kAxes == 2 && kTaps <= 2 && sizeof(T) <= 4 ? kPackWidth : 1;
    const bool packs = kWidth > 1 && step.channels % kWidth == 0 &&
                       Pack<T, kWidth>::Aligns(args.inputs[0]) &&
                       Pack<T, kWidth>::Aligns(args.outputs[0]);
    // Threads per pixel. Each computes the taps anew, so it takes at least three channels.
    const int sharers = std::clamp(step.channels / (packs ? kWidth : 3), 1, 8);
    const int64_t blocks =
        CeilDiv(int64_t{step.images} * step.output_pixels * sharers, kBlockThreads);
    const auto kernel = packs ? Sample<T, kAxes, kTaps, kWidth> : Sample<T, kAxes, kTaps, 1>;
    kernel<<<blocks, kBlockThreads, 0, queue.stream>>>(
        step, Divisor(sharers), static_cast<const T*>(args.inputs[0]), args.inputs[1],
        static_cast<T*>(args.outputs[0]));
  });
}

}  // namespace fenc::cuda
