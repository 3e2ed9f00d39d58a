// The taps depend on the data, so only the loop over channels vectorises, and 128 bits serve it.

#include "kernels/cpu/kernels.h"

namespace fenc::cpu {

void Run(const SampleStep& step, const StepArgs& args) {
  WithSampler(step, [&]<typename T>(T, auto axes, auto taps) {
    for (int32_t pixel = 0; pixel < step.images * step.output_pixels; ++pixel) {
      step.Sample<axes(), taps()>(static_cast<const T*>(args.inputs[0]),
                                  static_cast<const ComputeType<T>*>(args.inputs[1]), pixel, 0, 1,
                                  static_cast<T*>(args.outputs[0]));
    }
  });
}

}  // namespace fenc::cpu
