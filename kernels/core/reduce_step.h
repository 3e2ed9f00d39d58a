// The maximum or the mean of whole images.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "base/checked.h"
#include "kernels/core/pixel_ops.h"
#include "kernels/core/reducer.h"

namespace fenc {

// Applies `before` to each element, then reduces [outer, length, inner] to [outer, inner]. The
// input and the output are UINT8, FP16 or FP32.
struct ReduceStep {
  FENC_HOST_DEVICE int ChannelOf(int64_t outer_index, int64_t inner_index) const {
    return static_cast<int>((channels_are_inner ? inner_index : outer_index) % before.channels);
  }

  // A few images would leave most of a GPU idle, so each is cut into parts, whose FP64 totals wait
  // in the workspace.
  int64_t Parts() const {
    constexpr int64_t kElementsPerPart = 16 << 10;
    constexpr int64_t kMinLength = 64;
    constexpr int64_t kEnoughParts = 4096;
    const int64_t most = std::min(length / kMinLength, CeilDiv(kEnoughParts, outer));
    return std::max<int64_t>(std::min(length * inner / kElementsPerPart, most), 1);
  }
  int64_t WorkspaceBytes() const { return Parts() > 1 ? Parts() * outer * inner * 8 : 0; }

  DataType input_type = DataType::kFp32;
  DataType output_type = DataType::kFp32;
  Reducer reducer = Reducer::kMax;
  bool channels_are_inner = false;
  int64_t outer = 0;
  int64_t length = 0;
  int64_t inner = 0;
  PixelOps before;
};

template <Reducer kReducer>
inline constexpr float kEmptyTotal = -INFINITY;
template <>
inline constexpr float kEmptyTotal<Reducer::kMean> = 0;

}  // namespace fenc
