// The Gains of neighbouring values, laid out for vectors.
#pragma once

#include "kernels/core/tone.h"

namespace fenc::cpu {

// For ToneStage::Apply. A lambda that Highway compiles for one instruction set could not be inlined
// there.
template <int kSize>
struct GainList {
  void Set(int64_t i, Gain gain) {
    scales[i] = gain.scale;
    biases[i] = gain.bias;
  }
  FENC_HOST_DEVICE Gain operator()(int i) const { return {scales[i], biases[i]}; }

  float scales[kSize];
  float biases[kSize];
};

}  // namespace fenc::cpu
