// Expand and Tile. Each is a strided read in which some strides are 0.

#include <algorithm>

#include "base/checked.h"
#include "base/status.h"
#include "engine/ops/primitives.h"

namespace fenc {
namespace {

absl::StatusOr<Shape> CountsOf(const Operand& list) {
  const std::vector<int64_t> counts = list.Integers();
  if (!IsInteger(list.dtype) || std::ranges::any_of(counts, [](int64_t n) { return n < 0; }))
    return Invalid("its second input must be integers, and none negative");
  return Shape(counts.begin(), counts.end());
}

class Expand final : public Operation {
 public:
  Traits traits() const override { return {.only_moves = true}; }
  bool IsParameter(size_t operand) const override { return operand == 1; }

  absl::StatusOr<Types> Infer(const Operands& inputs) const override {
    FENC_ASSIGN_OR_RETURN(const Shape sizes, CountsOf(inputs[1]));
    return Joined(inputs[0], {inputs[0].dtype, sizes});
  }

  absl::StatusOr<Types> InferLoosely(const Operands& inputs) const override {
    const TensorType wanted = OfKnownSizes(inputs[0].dtype, inputs[1]);
    if (inputs[0].any_rank || wanted.any_rank) return Operation::InferLoosely(inputs);
    return Joined(inputs[0], wanted);
  }

  // Whichever has rows must have them on the output's first axis, and the other must leave it be.
  bool KeepsRows(const Operands& inputs) const override {
    const TensorType wanted = OfKnownSizes(inputs[0].dtype, inputs[1]);
    const int rank = std::max(inputs[0].rank(), wanted.rank());
    const auto suits = [&](bool has_rows, const TensorType& type) {
      return has_rows ? type.rank() == rank : type.rank() < rank || type.shape[0] == 1;
    };
    return !wanted.any_rank && suits(inputs[0].has_rows, inputs[0]) &&
           suits(inputs[1].has_rows, wanted);
  }
  bool KeepsRowsLoosely(const Operands& inputs) const override { return KeepsRows(inputs); }

  Lowering Lower(const Operands& inputs, const Types& outputs) const override {
    return {
        {MapStep::Of(SizeOf(inputs[0].dtype), BroadcastAxes(inputs[0].shape, outputs[0].shape))}};
  }

 private:
  static absl::StatusOr<Types> Joined(const TensorType& input, const TensorType& wanted) {
    FENC_ASSIGN_OR_RETURN(const Shape shape, Broadcast({{input}, {wanted}}));
    return Types{{input.dtype, shape}};
  }
};

class Tile final : public Operation, public RowMover {
 public:
  Traits traits() const override { return {.only_moves = true, .row_mover = this}; }
  bool IsParameter(size_t operand) const override { return operand == 1; }

  absl::StatusOr<Types> Infer(const Operands& inputs) const override {
    FENC_ASSIGN_OR_RETURN(const Shape repeats, CountsOf(inputs[1]));
    TensorType output = inputs[0];
    if (repeats.size() != output.shape.size())
      return Invalid("it has ", repeats.size(), " repeats for ", ToString(output));
    const auto is_not_one = [](int64_t count) { return count != 1; };
    if (std::ranges::count_if(repeats, is_not_one) +
            std::ranges::count_if(output.shape, is_not_one) >
        kMaxStepAxes)
      return Unsupported("its axes and their repeats are more than ", kMaxStepAxes, " in all");
    for (size_t i = 0; i < repeats.size(); ++i) {
      if (output.shape[i] == kFreeDim) continue;
      const std::optional<int64_t> size = (Checked(output.shape[i]) * repeats[i]).value();
      if (!size) return Invalid("its output would be too large");
      output.shape[i] = *size;
    }
    return Types{output};
  }

  absl::StatusOr<Types> InferLoosely(const Operands& inputs) const override {
    return KeepingOnlyRank(inputs[0]);
  }

  bool MovesWithinRows(const Operands& inputs) const override {
    return inputs[1].Integers()[0] == 1;
  }
  bool KeepsRows(const Operands& inputs) const override {
    return OnlyFirstHasRows(inputs) && MovesWithinRows(inputs);
  }

  Lowering Lower(const Operands& inputs, const Types& /*outputs*/) const override {
    const std::vector<int64_t> repeats = inputs[1].Integers();
    const Shape strides = DenseStrides(inputs[0].shape);
    std::vector<MapAxis> axes;
    for (size_t i = 0; i < repeats.size(); ++i)
      axes.insert(axes.end(), {{repeats[i], 0}, {inputs[0].shape[i], strides[i]}});
    return {{MapStep::Of(SizeOf(inputs[0].dtype), axes)}};
  }
};

template <typename Repeating>
absl::StatusOr<OperationPtr> Parse(ParseContext& /*context*/) {
  return std::make_shared<Repeating>();
}

}  // namespace

std::span<const OperatorInfo> RepetitionOperators() {
  static constexpr OperatorInfo kOperators[] = {
      {.op_type = "Expand", .parse = Parse<Expand>, .inputs = 2},
      {.op_type = "Tile", .parse = Parse<Tile>, .inputs = 2},
  };
  return kOperators;
}

}  // namespace fenc
