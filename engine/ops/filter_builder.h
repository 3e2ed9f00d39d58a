// Composes a chain of image operators into one FilterStep (see kernels/core/filter_step.h). No data
// moves here: each call edits a FilterDraft, which says where each output element reads the input.
// For an NHWC input of shape [1, 4, 6, 3], whose strides are [72, 18, 3, 1]:
//
//   Transpose({0, 3, 1, 2})  reorders the output's axes; the shape is now [1, 3, 4, 6]
//   Slice(3, 1, 4, 1)        keeps columns 1 to 4, so reading starts at offset 3
//   AddArithmetic(x / 255)   adds a stage of arithmetic
//   Filter(kMax, 2x2)        gives the two output rows the taps {0, 18} and {36, 54},
//                            and the two output columns {0, 3} and {6, 9}
//   Finish()                 encodes one step, with an output of shape [1, 3, 2, 2]
//
// An operator names the axes of its own input, so it need not know the layout or its neighbours.
//
// A method returns false if its operator does not fit in the same step; discard the builder then. A
// new builder accepts any one operator whose sizes have passed CheckFilterSizes.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/ops/filter_draft.h"

namespace fenc {

inline constexpr int64_t kMaxAxisTaps = 1 << 23;

// Steps on images count elements in 32 bits. Free sizes pass.
absl::Status CheckFilterSizes(const TensorType& input, const TensorType& output);
absl::Status CheckTaps(int axis, int64_t positions, int64_t taps);

// The taps of each output position along one axis. Their offsets are input positions, or one of
// Tap's markers.
struct Windows {
  int axis = 0;
  int64_t taps = 1;
  std::vector<DraftTap> table;
};

class FilterBuilder {
 public:
  explicit FilterBuilder(const TensorType& input);

  // Whether later calls must round exactly as their operators do, or may reorder arithmetic.
  void set_exact(bool exact) { exact_ = exact; }

  bool Transpose(std::span<const int64_t> permutation);
  bool Reshape(std::span<const int64_t> shape);
  bool Slice(int axis, int64_t first, int64_t count, int64_t step);
  // Gathers positions along an axis. A negative position gives `fill`, a word of the current type.
  bool Select(int axis, const std::vector<int64_t>& positions, Word fill);
  // Appends pointwise arithmetic. If it has several ScaleBiases, they are indexed by `axis`.
  bool AddArithmetic(ElementOp element_op, int axis, DataType result);
  bool Filter(Reducer reducer, std::vector<Windows> windows, Word fill = 0);
  // Reduces the axes that `reduced` marks. Only Finish may follow.
  bool Reduce(Reducer reducer, const std::vector<bool>& reduced);

  LoweredStep Finish() const { return reduction_ ? *reduction_ : EncodeFilter(draft_); }

 private:
  bool IsWholeAxis(int output_axis) const;
  bool Regroup();
  bool RegroupAxis(int output_axis, DraftAxis& axis) const;
  void SelectChannels(const std::vector<int64_t>& channels);
  bool SetFill(Word fill);
  bool SetOutside(Reducer reducer, const std::vector<Windows>& windows);
  bool SpreadOverChannels(std::vector<ScaleBias>& scale_biases, int output_axis);
  bool Append(const ElementOp& element_op);
  bool PixelOpsMayFollow(Reducer reducer, const std::vector<Windows>& windows) const;

  FilterDraft draft_;
  std::optional<LoweredStep> reduction_;
  bool exact_ = true;
};

// An operation that is always lowered through a FilterBuilder, even when it stands alone. Every
// operand but the first is a parameter.
class ComposedOperation : public Operation, public Composable {
 public:
  bool IsParameter(size_t operand) const override { return operand > 0; }
  absl::StatusOr<Types> InferLoosely(const Operands& inputs) const override {
    return KeepingOnlyRank(inputs[0]);
  }
  Lowering Lower(const Operands& inputs, const Types& outputs) const override;
};

}  // namespace fenc
