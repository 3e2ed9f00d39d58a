// The taps depend on the data, so only the loop over channels vectorises, and 128 bits serve it.

#include "kernels/cpu/kernels.h"

namespace fenc::cpu {

void Run(const SampleStep& step, const StepArgs& args) {
  const std::pair<int32_t, int32_t> pixels =
      args.share.Of(int64_t{step.images} * step.output_pixels);
  WithSampler(step, [&]<typename T>(T, auto axes, auto taps) {
    for (int32_t pixel = pixels.first; pixel < pixels.second; ++pixel) {
      step.Sample<axes(), taps()>(static_cast<const T*>(args.inputs[0]),
                                  static_cast<const ComputeType<T>*>(args.inputs[1]), pixel, 0, 1,
                                  static_cast<T*>(args.outputs[0]));
    }
  });
}

}  // namespace fenc::cpu
