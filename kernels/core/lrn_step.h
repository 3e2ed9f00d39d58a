// Local response normalisation of channels-last pixels.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/data_type.h"
#include "base/host_device.h"

namespace fenc {

// Each element is divided by (bias + scale * the sum of its neighbours' squares) to the power beta.
struct LrnStep {
  // The neighbours are those from First to Last channels away, itself included.
  FENC_HOST_DEVICE int32_t First(int32_t channel) const { return -std::min(before, channel); }
  FENC_HOST_DEVICE int32_t Last(int32_t channel) const {
    return std::min(after, channels - 1 - channel);
  }

  DataType type = DataType::kFp32;
  int32_t pixels = 0;
  int32_t channels = 0;
  int32_t before = 0;
  int32_t after = 0;
  double bias = 0;
  double scale = 0;
  double beta = 0;
};

}  // namespace fenc
