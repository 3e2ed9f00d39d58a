#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/pixel.cuh"

namespace fenc::cuda {
namespace {

constexpr int kBatch = 8;

// base to the power -power. The fast form is good to about one part in a million, if base > 0.
template <bool kFast, typename Real>
__device__ Real InversePower(Real base, Real power) {
  return kFast ? exp2f(-power * __log2f(base)) : pow(base, -power);
}

// A thread makes kBatch elements of one channel, `pitch` apart, which is whole pixels.
template <typename T, bool kFast, typename Real = ComputeType<T>>
__global__ void __launch_bounds__(kBlockThreads)
    Normalise(const LrnStep step, Divisor pitch, Divisor channels, const T* __restrict__ input,
              T* __restrict__ output) {
  const uint32_t thread = blockIdx.x * kBlockThreads + threadIdx.x;
  const int64_t elements = int64_t{step.pixels} * step.channels;
  const int64_t first = thread + int64_t{pitch.Quotient(thread)} * pitch.value() * (kBatch - 1);
  if (first >= elements) return;
  const auto left = static_cast<uint32_t>(elements - first);
  const int32_t channel = channels.Remainder(thread);

  uint32_t offsets[kBatch];
  Real values[kBatch];
  Real sums[kBatch];
#pragma unroll
  for (int i = 0; i < kBatch; ++i) {
    offsets[i] = int64_t{i} * pitch.value() < left ? i * pitch.value() : 0;
    values[i] = LoadPixel(Advance(input + first, offsets[i]));
    sums[i] = values[i] * values[i];
  }
  const auto add = [&](int32_t away) {
    const T* source = input + first + away;
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const Real neighbour = LoadPixel(Advance(source, offsets[i]));
      sums[i] = fma(neighbour, neighbour, sums[i]);
    }
  };
#pragma unroll 1
  for (int32_t away = step.First(channel); away < step.Last(channel); ++away)
    add(away < 0 ? away : away + 1);

  const auto bias = static_cast<Real>(step.bias);
  const auto scale = static_cast<Real>(step.scale);
  const auto beta = static_cast<Real>(step.beta);
#pragma unroll
  for (int i = 0; i < kBatch; ++i) {
    if (i > 0 && offsets[i] == 0) continue;
    *Advance(output + first, offsets[i]) =
        ToPixel<T>(values[i] * InversePower<kFast>(fma(scale, sums[i], bias), beta));
  }
}

}  // namespace

void Launch(const LrnStep& step, const StepArgs& args, const Queue& queue) {
  // Whole warps where the channels allow it, so that their accesses are aligned.
  const int64_t pixels = step.channels <= 4096 ? kBlockThreads : 1;
  const int64_t pitch = pixels * step.channels;
  const int64_t blocks = CeilDiv(CeilDiv(step.pixels, pixels * kBatch) * pitch, kBlockThreads);
  const bool suits_logarithms =
      static_cast<float>(step.bias) > 0 && step.scale >= 0 && step.beta != 0;
  WithFloatType(step.type, [&](auto t) {
    using T = decltype(t);
    const auto kernel =
        suits_logarithms ? Normalise<T, !std::is_same_v<T, double>> : Normalise<T, false>;
    kernel<<<blocks, kBlockThreads, 0, queue.stream>>>(step, Divisor(pitch), Divisor(step.channels),
                                                       static_cast<const T*>(args.inputs[0]),
                                                       static_cast<T*>(args.outputs[0]));
  });
}

}  // namespace fenc::cuda
