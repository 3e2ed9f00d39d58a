// The taps depend on the data, so only the loop over channels vectorises. The newer instruction
// sets also round a coordinate in one instruction.

#include "kernels/cpu/few_targets.h"
#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/sample.cc"
#include <hwy/foreach_target.h>  // Must precede highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace fenc::cpu::HWY_NAMESPACE {

void Sample(const SampleStep& step, const StepArgs& args) {
  const std::pair<int32_t, int32_t> pixels =
      args.share.Of(int64_t{step.images} * step.output_pixels);
  WithSampler(step, [&]<typename T>(T, auto axes, auto taps) {
    const SampleStep own = step;  // Which the stores to the output cannot change.
    for (int32_t pixel = pixels.first; pixel < pixels.second; ++pixel) {
      own.Sample<axes(), taps()>(static_cast<const T*>(args.inputs[0]), args.inputs[1], pixel, 0, 1,
                                 static_cast<T*>(args.outputs[0]));
    }
  });
}

}  // namespace fenc::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fenc::cpu {

HWY_EXPORT(Sample);

void Run(const SampleStep& step, const StepArgs& args) { HWY_DYNAMIC_DISPATCH(Sample)(step, args); }

}  // namespace fenc::cpu
#endif
