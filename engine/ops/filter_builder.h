// Composes operators on one tensor into a single step. Each says what it does in these few terms,
// with the axes that it sees, and so is right in any layout and beside any neighbour.
//
// A method returns false if the step cannot take that too; the builder is then of no further use.
// A new builder takes any one operator whose sizes have passed CheckFilterSizes.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/ops/filter_draft.h"

namespace fenc {

inline constexpr int64_t kMostAxisTaps = 1 << 23;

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

  // Whether what follows must round as its operator does.
  void set_exact(bool exact) { exact_ = exact; }

  bool Transpose(std::span<const int64_t> permutation);
  bool Reshape(std::span<const int64_t> shape);
  bool Slice(int axis, int64_t first, int64_t count, int64_t step);
  // The listed positions of an axis. A negative one gives `fill`, a word of the present type.
  bool Pick(int axis, const std::vector<int64_t>& positions, Word fill);
  // The scale_biases go along `axis` if there are several.
  bool Adjust(Adjustment adjustment, int axis, DataType result);
  bool Filter(Reducer reducer, std::vector<Windows> windows, Word fill = 0);
  // Nothing may follow this.
  bool Reduce(Reducer reducer, const std::vector<bool>& reduced);

  LoweredStep Finish() const { return reduction_ ? *reduction_ : EncodeFilter(draft_); }

 private:
  bool IsWholeAxis(int output_axis) const;
  bool Regroup();
  bool RegroupAxis(int output_axis, DraftAxis& axis) const;
  void PickChannels(const std::vector<int64_t>& channels);
  bool SetFill(Word fill);
  bool SetOutside(Reducer reducer, const std::vector<Windows>& windows);
  bool SpreadOverChannels(std::vector<ScaleBias>& scale_biases, int output_axis);
  bool Append(const Adjustment& adjustment);
  bool PixelOpsMayFollow(Reducer reducer, const std::vector<Windows>& windows) const;

  FilterDraft draft_;
  std::optional<LoweredStep> reduction_;
  bool exact_ = true;
};

// An operation whose only form is what it tells a FilterBuilder. Its other operands are parameters.
class ComposedOperation : public Operation {
 public:
  bool IsParameter(size_t operand) const override { return operand > 0; }
  absl::StatusOr<Types> InferLoosely(const Operands& inputs) const override {
    return KeepingOnlyRank(inputs[0]);
  }
  Lowering Lower(const Operands& inputs, const Types& outputs) const final;
};

}  // namespace fenc
