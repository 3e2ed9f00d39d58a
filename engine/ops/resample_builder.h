// Composes a chain of operators on a UINT8 image into one ResampleStep (see
// kernels/core/resample_step.h). For an input of shape [375, 500, 3]:
//
//   Resize(to 256 x 341)     says which axes are the rows and the columns
//   Window(0, 16, 224)       keeps 224 of the resized rows, and so reads only rows 22 to 352
//   Window(1, -2, 345)       pads the columns by 2 on each side
//   AddArithmetic(x / 255)   joins the table that gives each of the 256 levels its output
//   Transpose({2, 0, 1})     changes only the output's strides
//
// Unlike FilterBuilder it keeps a few numbers for each axis, so a new size of image costs little. A
// method returns false, or Finish nothing, if the chain is no such step.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/ops/resize_axis.h"

namespace fenc {

// One function of the image, and of a constant if it takes two operands.
struct LevelOp {
  bool operator==(const LevelOp& other) const;

  Function function;
  std::vector<Word> constants;  // None, one, or one for each channel.
  bool constant_first = false;
};

// For a Resize that changes only these axes of its input: the axis of the image's rows, which its
// columns follow. Nothing if it is not an image of two axes and up to four channels.
std::optional<int> RowAxisOf(const Shape& input, std::span<const ResizeAxis> axes);

class ResampleBuilder {
 public:
  explicit ResampleBuilder(const Shape& source);

  // Whether some operator of the chain must round exactly as it would alone.
  void NeedExactness() { exact_ = true; }
  // The height goes first if it loses more than twice as many pixels as the width.
  void OrderPassesAsPillow13() { as_pillow_13_ = true; }

  void Transpose(std::span<const int64_t> permutation);
  bool Reshape(const Shape& shape);
  bool Reverse(int axis);
  // Keeps `size` positions from `first`. Those outside the axis are `fill`, of the current type.
  bool Window(int axis, int64_t first, int64_t size, Word fill = 0);
  // Several constants are along `axis`.
  bool AddArithmetic(LevelOp op, int axis);
  bool Resize(const Shape& input, std::span<const ResizeAxis> axes, const ResizeMethod& method,
              ResampleRounding rounding);

  std::optional<LoweredStep> Finish() const;

 private:
  static constexpr int kAdded = -1;

  // What has been done to one of the source's axes.
  struct Axis {
    bool is_whole() const { return size == source_size && !resize && shift == 0; }

    int64_t source_size = 0;
    int64_t size = 0;
    int64_t cropped = 0;  // From its start, before the Resize.
    std::optional<ResizeAxis> resize;
    int64_t shift = 0;  // The resized position at which the output starts.
    int64_t begin = 0;  // The output's positions that have pixels.
    int64_t end = 0;
    bool reversed = false;
    bool has_constants = false;  // Some arithmetic varies along it.
  };

  struct Fill {
    bool operator==(const Fill&) const = default;

    Word word = 0;
    size_t first_op = 0;  // The arithmetic that comes after the padding.
  };

  bool PlaceAxes(ResampleStep& step) const;
  bool SetScales(ResampleStep& step) const;
  void AddTaps(const Axis& axis, bool is_columns, ResampleAxis& encoded,
               std::vector<int32_t>& words) const;

  std::vector<Axis> axes_;
  std::vector<int> order_;  // For each axis of the output, its own among axes_, or kAdded.
  int row_axis_ = kAdded;   // Among axes_, once there is a Resize.
  ResizeMethod method_;
  ResampleRounding rounding_ = ResampleRounding::kPillow;
  std::vector<LevelOp> ops_;
  std::optional<Fill> fill_;
  bool exact_ = false;
  bool as_pillow_13_ = false;
};

}  // namespace fenc
