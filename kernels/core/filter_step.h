// Pooling, resizing, cropping, padding and changes of layout, with arithmetic before and after: one
// pass that reads the input and writes the output once.
//
// The filter is separable. An output element has a position on each of the filter's axes, and each
// position has taps: input offsets with weights. The element's window is every combination of one
// tap from each axis, read at the sum of their offsets. In a 2x2 pool of a one-channel image 4
// wide, the row taps {0, 4} and the column taps {2, 3} read the offsets 2, 3, 6 and 7. Tensors have
// fewer than 2^31 elements.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/core/divisor.h"
#include "kernels/core/filter_tiles.h"
#include "kernels/core/pixel_ops.h"
#include "kernels/core/reducer.h"
#include "kernels/core/word.h"

namespace fenc {

struct alignas(8) Tap {
  static constexpr int32_t kFilled = INT32_MIN;     // The output element is the step's fill.
  static constexpr int32_t kOutside = kFilled + 1;  // The tap reads the step's outside value.

  FENC_HOST_DEVICE bool inside() const { return offset > kOutside; }

  int32_t offset = 0;
  // For a mean, the axis's share of the divisor. For ArgMax, the bits of its share of the index.
  float weight = 1;
};

// One factor of the output's shape. An element's coordinate on it is element / stride % size, and
// each unit of that moves `step` positions along a filter axis.
struct SubAxis {
  FENC_HOST_DEVICE int32_t Of(int32_t element) const {
    return size.Remainder(stride.Quotient(element));
  }

  Divisor size;
  Divisor stride;
  int32_t step = 0;
};

struct FilterAxis {
  static constexpr int32_t kNoTable = -1;

  FENC_HOST_DEVICE Tap TapAt(const void* coefficients, int32_t position, int32_t tap) const {
    if (table == kNoTable) return {position * stride};
    return static_cast<const Tap*>(coefficients)[table + position * taps + tap];
  }

  // Where its Taps start. Like every position in the coefficients, this counts 8-byte words.
  int32_t table = kNoTable;
  int32_t exact_weights = kNoTable;  // The same weights as FP64, for types that FP32 cannot hold.
  int32_t taps = 1;
  bool even = false;   // Each position's taps are the last one's, moved by the stride.
  int32_t stride = 0;  // Without a table, or with an even one.
  int32_t base = 0;    // The position when all sub-axes are zero.
  int32_t first_sub_axis = 0;
  int32_t end_sub_axis = 0;
};

// A lane is the output elements that differ only on the row axis. This is what they share.
struct FilterLane {
  int32_t offset;  // From the axes other than rows and columns.
  int32_t column;
  int32_t channel;
  bool outside;
  bool filled;
};

struct FilterStep {
  static constexpr int kMaxAxes = 10;
  static constexpr int kMaxSubAxes = 12;
  static constexpr int kMaxTunedTaps = 1024;

  FENC_HOST_DEVICE const FilterAxis& rows() const { return axes[0]; }
  FENC_HOST_DEVICE const FilterAxis& columns() const { return axes[1]; }

  FENC_HOST_DEVICE int32_t PositionOf(const FilterAxis& axis, int32_t element) const {
    int32_t position = axis.base;
    FENC_NO_UNROLL
    for (int i = axis.first_sub_axis; i < axis.end_sub_axis; ++i)
      position += sub_axes[i].Of(element) * sub_axes[i].step;
    return position;
  }

  FENC_HOST_DEVICE FilterLane LaneOf(const void* coefficients, int32_t element) const {
    FilterLane lane{origin, 0, 0, false, false};
    FENC_NO_UNROLL
    for (int i = 1; i < axis_count; ++i) {
      const int32_t position = PositionOf(axes[i], element);
      const Tap tap = axes[i].TapAt(coefficients, position, 0);
      lane.filled |= tap.offset == Tap::kFilled;
      if (i == channel_axis) lane.channel = position;
      if (i == 1) {
        lane.column = position;
      } else {
        lane.outside |= !tap.inside();
        lane.offset += tap.inside() ? tap.offset : 0;
      }
    }
    return lane;
  }

  // A channel's outside value and its fill, as words. For a pixel type they are FP32, and the fill
  // has the step's PixelOps applied already.
  FENC_HOST_DEVICE Word OutsideAt(const void* coefficients, int channel) const {
    return static_cast<const Word*>(coefficients)[outsides + channel];
  }
  FENC_HOST_DEVICE Word FillAt(const void* coefficients, int channel) const {
    return static_cast<const Word*>(coefficients)[fills + channel];
  }

  int64_t elements = 0;
  DataType input_type = DataType::kFp32;
  DataType output_type = DataType::kFp32;
  Reducer reducer = Reducer::kCopy;
  // The tuned kernels apply: the types are UINT8, UINT16, FP16 or FP32, only the first two axes
  // have windows, and the first is not the channel axis. The first axis's sub-axes, if it has
  // any, start with the largest.
  bool tuned = false;
  bool all_inside = false;       // No tap is outside or filled.
  bool uniform_outside = false;  // All channels have one outside value.
  bool divides_by_powers_of_two = true;
  int32_t origin = 0;
  int32_t channel_axis = -1;
  int32_t outsides = 0;
  int32_t fills = 0;
  int32_t axis_count = 0;
  std::array<FilterAxis, kMaxAxes> axes;
  std::array<SubAxis, kMaxSubAxes> sub_axes;
  PixelOps before;
  PixelOps after;
  FilterTiles tiles;
};

// Calls visit(T{}) with the C++ type of a tuned step's input or output.
template <typename Visit>
FENC_HOST_DEVICE void WithTunedType(DataType type, Visit&& visit) {
  if (type == DataType::kFp32) return visit(float{});
  if (type == DataType::kUint8) return visit(uint8_t{});
  return type == DataType::kFp16 ? visit(Half{}) : visit(uint16_t{});
}

}  // namespace fenc
