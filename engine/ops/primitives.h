// The operations that other operators are spelled with, and that column fusion understands.
#pragma once

#include "engine/ops/registry.h"

namespace fenc {

// One function over operands that are broadcast together.
class Pointwise final : public Operation, public Composable, public Permutable {
 public:
  // `to` is for Cast alone. No operand may widen the first one's `feature_axis`, which may count
  // from the end.
  explicit Pointwise(Op op, DataType to = DataType::kBool,
                     std::optional<int> feature_axis = std::nullopt)
      : op_(op), to_(to), feature_axis_(feature_axis) {}

  absl::StatusOr<Function> FunctionFor(const Operands& inputs) const;

  Traits traits() const override {
    return {.needs_exact_inputs = TraitsOf(op_).jumps || (op_ == Op::kCast && !IsFloat(to_)),
            .composable = this,
            .permutable = this,
            .pointwise = this};
  }

  absl::StatusOr<Types> Infer(const Operands& inputs) const override;
  absl::StatusOr<Types> InferLoosely(const Operands& inputs) const override;
  Lowering Lower(const Operands& inputs, const Types& outputs) const override;

  bool KeepsRows(const Operands& inputs) const override;
  Link LinkOf(const Operands& inputs) const override;
  bool Compose(FilterBuilder& builder, const Operands& inputs,
               const TensorType& output) const override;
  bool Reframe(ResampleBuilder& builder, const Operands& inputs,
               const TensorType& output) const override;
  OperationPtr Permuted(std::span<const int64_t> permutation) const override;

 private:
  Op op_;
  DataType to_;
  std::optional<int> feature_axis_;
};

absl::StatusOr<Shape> Broadcast(const Operands& inputs);
// The axes of `output`, with the strides at which a broadcast `input` is read along them.
std::vector<MapAxis> BroadcastAxes(const Shape& input, const Shape& output);

class Lookup final : public Operation, public Permutable {
 public:
  explicit Lookup(const LookupStep& step) : step_(step) {}

  const LookupStep& step() const { return step_; }

  Traits traits() const override {
    return {.kind = "lookup",
            .reads_text_on_gpu = true,
            .needs_exact_inputs = true,
            .permutable = this,
            .lookup = this};
  }

  bool KeepsRows(const Operands& /*inputs*/) const override { return true; }
  OperationPtr Permuted(std::span<const int64_t> /*permutation*/) const override {
    return std::make_shared<Lookup>(*this);
  }
  absl::StatusOr<Types> Infer(const Operands& inputs) const override;
  absl::StatusOr<Types> InferLoosely(const Operands& inputs) const override {
    return Infer(inputs);
  }
  Lowering Lower(const Operands& inputs, const Types& outputs) const override;

 private:
  LookupStep step_;
};

class Hash final : public Operation {
 public:
  explicit Hash(const HashFunction& function) : function_(function) {}

  const HashFunction& function() const { return function_; }

  Traits traits() const override {
    return {.kind = "hash", .reads_text_on_gpu = true, .needs_exact_inputs = true, .hash = this};
  }

  bool KeepsRows(const Operands& /*inputs*/) const override { return true; }
  absl::StatusOr<Types> Infer(const Operands& inputs) const override {
    return Types{{function_.result, inputs[0].shape, inputs[0].any_rank}};
  }
  absl::StatusOr<Types> InferLoosely(const Operands& inputs) const override {
    return Infer(inputs);
  }
  Lowering Lower(const Operands& inputs, const Types& /*outputs*/) const override {
    return {{HashStep{Product(inputs[0].shape), function_}}};
  }

 private:
  HashFunction function_;
};

AggregateStep Aggregate(AggregateStep::Kind how, const StridedView& kept,
                        const StridedView& reduced);

// Operand 1 lists the axes. If it is absent or empty, that means all of them, or with
// `empty_means_none` none.
class Reduction : public Operation, public Composable {
 public:
  Reduction(AggregateStep::Kind how, bool keep_axes, bool empty_means_none = false)
      : how_(how), keep_axes_(keep_axes), empty_means_none_(empty_means_none) {}

  AggregateStep::Kind how() const { return how_; }
  absl::StatusOr<std::vector<bool>> ReducedAxes(const Operands& inputs) const;

  Traits traits() const override {
    return {.kind = "reduce",
            .needs_exact_inputs = finds_place(),
            .composable = this,
            .reduction = this};
  }

  bool IsParameter(size_t operand) const override { return operand == 1; }
  absl::StatusOr<Types> Infer(const Operands& inputs) const override;
  absl::StatusOr<Types> InferLoosely(const Operands& inputs) const override;
  Lowering Lower(const Operands& inputs, const Types& outputs) const override;

  bool KeepsRows(const Operands& inputs) const override {
    return OnlyFirstHasRows(inputs) && !ReducedAxes(inputs)->front();
  }
  Link LinkOf(const Operands& inputs) const override;
  bool Compose(FilterBuilder& builder, const Operands& inputs,
               const TensorType& output) const override;

  // Whether it gives the position of the maximum.
  bool finds_place() const {
    return how_ == AggregateStep::Kind::kFirstMax || how_ == AggregateStep::Kind::kLastMax;
  }

 private:
  AggregateStep::Kind how_;
  bool keep_axes_;
  bool empty_means_none_;
};

inline ValueId Emit(ParseContext& context, Op op, const Values& operands) {
  return context.Emit(std::make_shared<Pointwise>(op), operands);
}

// For an operator whose meaning depends on it.
absl::StatusOr<int> KnownRank(const ParseContext& context, ValueId value);

// Helpers for parsers. A Cast to the same type adds no node.
ValueId EmitCast(ParseContext& context, ValueId input, DataType to);
ValueId EmitScalar(ParseContext& context, double value, DataType type);

ValueId EmitReduction(ParseContext& context, AggregateStep::Kind how, ValueId input,
                      const std::vector<int64_t>& axes, bool keep_axes);
ValueId EmitSoftmax(ParseContext& context, ValueId input, const std::vector<int64_t>& axes);
ValueId EmitGather(ParseContext& context, ValueId data, ValueId indices, int64_t axis);
ValueId EmitConcat(ParseContext& context, const Values& inputs, int64_t axis);
ValueId EmitRange(ParseContext& context, ValueId start, ValueId limit, ValueId delta);
ValueId EmitUnsqueeze(ParseContext& context, ValueId input, int64_t axis);
ValueId EmitReverse(ParseContext& context, ValueId input, int64_t axis);
ValueId EmitReshape(ParseContext& context, ValueId input, const std::vector<int64_t>& shape);

}  // namespace fenc
