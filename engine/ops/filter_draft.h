// The editable form of a FilterStep, which FilterBuilder works on, and its encoding as a step.
//
// `axes` map positions to input offsets, by a stride or a table of taps. `sub_axes` map an output
// index to those positions: each output axis is split into factors, and each factor advances one of
// `axes` by its step. An input of shape [6], reshaped to [2, 3] and transposed to [3, 2], is:
//
//   axes      {size 6, stride 1}
//   sub-axes  output axis 0: {size 3, axis 0, step 1}
//             output axis 1: {size 2, axis 0, step 3}
//
// So output element (i, j) is at position i + 3 * j of axis 0, and reads that input offset.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/ops/operation.h"
#include "engine/ops/pixel_ops_builder.h"

namespace fenc {

constexpr bool HasTunedKernels(DataType type) {
  return IsPixelType(type) && type != DataType::kInt8;
}

struct DraftTap {
  bool inside() const { return offset > Tap::kOutside; }

  int64_t offset = 0;
  double weight = 1;
};

struct DraftAxis {
  DraftTap TapAt(int64_t position, int64_t tap = 0) const {
    return table.empty() ? DraftTap{position * stride} : table[position * taps + tap];
  }

  int64_t size = 1;
  int64_t stride = 0;  // Without a table.
  int64_t base = 0;
  int64_t taps = 1;
  bool has_windows = false;
  std::vector<DraftTap> table;
};

struct DraftSubAxis {
  int64_t size = 1;
  int axis = 0;
  int64_t step = 1;
};

struct FilterDraft {
  int64_t channels() const { return channel_axis < 0 ? 1 : axes[channel_axis].size; }

  DataType input_type = DataType::kFp32;
  DataType type = DataType::kFp32;
  Reducer reducer = Reducer::kCopy;
  int64_t origin = 0;
  std::vector<DraftAxis> axes;
  std::vector<std::vector<DraftSubAxis>> sub_axes;  // For each axis of the output, outermost first.
  int channel_axis = -1;
  PixelOpsBuilder before;
  PixelOpsBuilder after;
  // The values for Tap::kOutside and Tap::kFilled, by channel; empty if no tap needs one. For a
  // pixel type they are FP32.
  std::vector<Word> outsides;
  std::vector<Word> fills;
};

struct PlacedSubAxis : DraftSubAxis {
  int64_t stride = 1;  // In the output.
  int output_axis = 0;
};

// The sub-axes with their output strides, outermost first. Those of size one are left out.
std::vector<PlacedSubAxis> PlaceSubAxes(const FilterDraft& draft);

LoweredStep EncodeFilter(const FilterDraft& draft);

// The draft followed by a reduction of some of its output's axes, if one step can do both.
std::optional<LoweredStep> EncodeReduction(const FilterDraft& draft, Reducer reducer,
                                           const std::vector<bool>& reduced);

}  // namespace fenc
