// The ScaleBiases of neighbouring values, laid out for vectors.
#pragma once

#include "kernels/core/pixel_ops.h"

namespace fenc::cpu {

// The callable that PixelStage::Apply takes. It is a struct because a lambda that Highway compiles
// for one instruction set could not be inlined there.
template <int kSize>
struct ScaleBiasList {
  void Set(int64_t i, ScaleBias scale_bias) {
    scales[i] = scale_bias.scale;
    biases[i] = scale_bias.bias;
  }
  FENC_HOST_DEVICE ScaleBias operator()(int i) const { return {scales[i], biases[i]}; }

  alignas(64) float scales[kSize];
  alignas(64) float biases[kSize];
};

}  // namespace fenc::cpu
