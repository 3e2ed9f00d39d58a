#include <algorithm>
#include <cmath>

#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/lrn.cc"
#include <hwy/foreach_target.h>  // Must precede highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace fenc::cpu::HWY_NAMESPACE {

// Runs along the flat tensor, so that the vectors are full however few the channels are.
template <typename T, typename Real = ComputeType<T>>
void NormaliseAs(const LrnStep& step, const T* input, T* HWY_RESTRICT output) {
  constexpr int kBlock = 512;
  const int64_t elements = int64_t{step.pixels} * step.channels;
  const auto bias = static_cast<Real>(step.bias);
  const auto scale = static_cast<Real>(step.scale);
  int32_t channels[kBlock];
  Real sums[kBlock];
  int32_t channel = 0;
  for (int64_t first = 0; first < elements; first += kBlock) {
    const int64_t size = std::min<int64_t>(kBlock, elements - first);
    for (int i = 0; i < size; ++i) {
      channels[i] = channel;
      channel = channel + 1 == step.channels ? 0 : channel + 1;
    }
    std::fill_n(sums, size, 0);
    for (int32_t away = step.First(step.channels - 1); away <= step.Last(0); ++away) {
      const int64_t start = first + away;
      const auto limit = static_cast<uint32_t>(step.channels);
      for (int64_t i = std::max<int64_t>(-start, 0); i < std::min(size, elements - start); ++i) {
        const auto value = static_cast<Real>(input[start + i]);
        const Real kept = static_cast<uint32_t>(channels[i] + away) < limit ? value : 0;
        sums[i] += kept * kept;
      }
    }
    for (int i = 0; i < size; ++i) sums[i] = bias + scale * sums[i];
    if (step.beta == 0.75) {  // The usual beta; square roots vectorise, and pow does not.
      for (int i = 0; i < size; ++i) sums[i] = std::sqrt(sums[i]) * std::sqrt(std::sqrt(sums[i]));
    } else {
      for (int i = 0; i < size; ++i) sums[i] = std::pow(sums[i], static_cast<Real>(step.beta));
    }
    for (int i = 0; i < size; ++i)
      output[first + i] = static_cast<T>(static_cast<Real>(input[first + i]) / sums[i]);
  }
}

void Normalise(const LrnStep& step, const StepArgs& args) {
  const auto [begin, end] = args.share.Of(step.pixels);
  LrnStep mine = step;
  mine.pixels = static_cast<int32_t>(end - begin);
  const int64_t first = begin * step.channels;
  WithFloatType(step.type, [&]<typename T>(T) {
    NormaliseAs(mine, static_cast<const T*>(args.inputs[0]) + first,
                static_cast<T*>(args.outputs[0]) + first);
  });
}

}  // namespace fenc::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fenc::cpu {

HWY_EXPORT(Normalise);

void Run(const LrnStep& step, const StepArgs& args) { HWY_DYNAMIC_DISPATCH(Normalise)(step, args); }

}  // namespace fenc::cpu
#endif
