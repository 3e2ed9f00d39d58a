// The Reduce operators, ArgMax, ArgMin and Softmax.

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/status.h"
#include "engine/ops/filter_builder.h"
#include "engine/ops/primitives.h"

namespace fenc {
namespace {

using Kind = AggregateStep::Kind;

Word StartOf(Kind how, DataType type) {
  if (how == Kind::kProduct) return IsFloat(type) ? ToWord(1.0) : 1;
  if (how != Kind::kMax && how != Kind::kMin) return 0;
  const double infinity = std::numeric_limits<double>::infinity() * (how == Kind::kMax ? -1 : 1);
  if (type == DataType::kBool) return how == Kind::kMax ? 0 : 1;
  // The cast saturates.
  return ConvertedWord(infinity, IsFloat(type) ? DataType::kFp64 : type);
}

// With the node's own axes and attributes.
ValueId Reduce(ParseContext& context, Kind how, ValueId input) {
  const bool keep_axes = context.attributes.Int("keepdims") != 0;
  const bool empty_means_none = context.attributes.Flag("noop_with_empty_axes");
  return context.Emit(std::make_shared<Reduction>(how, keep_axes, empty_means_none),
                      {input, context.InputOrInts(1, "axes")});
}

template <Kind kHow>
absl::StatusOr<Values> ExpandReduce(ParseContext& context) {
  return Values{Reduce(context, kHow, context.input())};
}

absl::StatusOr<Values> ExpandReduceL1(ParseContext& context) {
  return Values{Reduce(context, Kind::kSum, Emit(context, Op::kAbs, {context.input()}))};
}

// In FP64, so that no square overflows where the root would not.
template <bool kTakesRoot>
absl::StatusOr<Values> ExpandSumOfSquares(ParseContext& context) {
  const DataType type = context.dtype();
  const ValueId x =
      EmitCast(context, context.input(), kTakesRoot || IsFloat(type) ? DataType::kFp64 : type);
  const ValueId sum = Reduce(context, Kind::kSum, Emit(context, Op::kMul, {x, x}));
  return Values{EmitCast(context, kTakesRoot ? Emit(context, Op::kSqrt, {sum}) : sum, type)};
}

ValueId PlaceOfMax(ParseContext& context, ValueId input) {
  const Kind how = context.attributes.Flag("select_last_index") ? Kind::kLastMax : Kind::kFirstMax;
  return EmitReduction(context, how, input, {context.attributes.Int("axis").value_or(0)},
                       context.attributes.Int("keepdims") != 0);
}

absl::StatusOr<Values> ExpandArgMax(ParseContext& context) {
  return Values{PlaceOfMax(context, context.input())};
}

// -1 - x reverses the order of integers, signed or not, and never overflows.
absl::StatusOr<Values> ExpandArgMin(ParseContext& context) {
  const ValueId reversed =
      IsInteger(context.dtype())
          ? Emit(context, Op::kSub,
                 {context.Constant(Literal::Scalar(context.dtype(), -1)), context.input()})
          : Emit(context, Op::kNeg, {context.input()});
  return Values{PlaceOfMax(context, reversed)};
}

// Before opset 13, it is over the axis and all those after it.
absl::StatusOr<Values> ExpandSoftmax(ParseContext& context) {
  const std::optional<int64_t> axis = context.attributes.Int("axis");
  if (context.node.opset >= 13)
    return Values{EmitSoftmax(context, context.input(), {axis.value_or(-1)})};
  FENC_ASSIGN_OR_RETURN(const int rank, KnownRank(context, context.input()));
  FENC_ASSIGN_OR_RETURN(const int first, ResolveAxis(axis.value_or(1), rank));
  std::vector<int64_t> axes(rank - first);
  std::iota(axes.begin(), axes.end(), first);
  return Values{EmitSoftmax(context, context.input(), axes)};
}

}  // namespace

absl::StatusOr<std::vector<bool>> Reduction::ReducedAxes(const Operands& inputs) const {
  if (!inputs[1].present || Product(inputs[1].shape) == 0) {
    return std::vector<bool>(inputs[0].rank(), !empty_means_none_);
  }
  return ResolveAxes(inputs[1].Integers(), inputs[0].rank());
}

absl::StatusOr<Types> Reduction::InferLoosely(const Operands& inputs) const {
  const DataType type = inputs[0].dtype;
  if (type == DataType::kBytes ||
      (type == DataType::kBool &&
       (how_ == Kind::kSum || how_ == Kind::kMean || how_ == Kind::kProduct))) {
    return Unsupported("it does not work on ", NameOf(type));
  }
  return Types{{.dtype = finds_place() ? DataType::kInt64 : type, .any_rank = true}};
}

absl::StatusOr<Types> Reduction::Infer(const Operands& inputs) const {
  FENC_ASSIGN_OR_RETURN(const Types loose, InferLoosely(inputs));
  if (inputs[0].rank() > kMaxStepAxes)
    return Unsupported("rank ", inputs[0].rank(), " is past ", kMaxStepAxes);
  FENC_ASSIGN_OR_RETURN(const std::vector<bool> reduced, ReducedAxes(inputs));
  TensorType output{loose[0].dtype};
  for (int axis = 0; axis < inputs[0].rank(); ++axis) {
    const int64_t size = inputs[0].shape[axis];
    if (reduced[axis] && size == 0 && finds_place()) return Invalid("axis ", axis, " is empty");
    if (!reduced[axis] || keep_axes_) output.shape.push_back(reduced[axis] ? 1 : size);
  }
  // ONNX gives NaN or an infinity for an empty set, which would pass for a statistic of an image.
  if (inputs[0].rank() == 4 && how_ != Kind::kSum && how_ != Kind::kProduct &&
      std::ranges::count(output.shape, 0) == 0) {
    for (int axis = 1; axis < inputs[0].rank(); ++axis) {
      if (inputs[0].shape[axis] == 0)
        return Invalid("axis ", axis, " is empty, so there are no pixels to reduce");
    }
  }
  return Types{output};
}

Lowering Reduction::Lower(const Operands& inputs, const Types& /*outputs*/) const {
  const std::vector<bool> is_reduced = *ReducedAxes(inputs);
  const Shape strides = DenseStrides(inputs[0].shape);
  std::vector<MapAxis> kept;
  std::vector<MapAxis> reduced;
  for (int axis = 0; axis < inputs[0].rank(); ++axis) {
    (is_reduced[axis] ? reduced : kept).push_back({inputs[0].shape[axis], strides[axis]});
  }
  const DataType type = inputs[0].dtype;
  return {{Aggregate(how_, StridedView::Of(type, kept), StridedView::Of(type, reduced))}};
}

AggregateStep Aggregate(Kind how, const StridedView& kept, const StridedView& reduced) {
  return {kept.walk.Elements(),    how,  reduced.walk.Elements(),
          StartOf(how, kept.type), kept, reduced};
}

// Reductions over an image's pixels, which is how PyTorch exports a global pool, have their own
// kernel.
Link Reduction::LinkOf(const Operands& inputs) const {
  // No image is INT64, and column fusion may take that.
  const bool pools = (how_ == Kind::kMax && inputs[0].dtype != DataType::kInt64) ||
                     (how_ == Kind::kMean && IsFloat(inputs[0].dtype));
  return {pools && inputs[0].rank() >= 3 ? Link::kEnds : Link::kNone};
}

bool Reduction::Compose(FilterBuilder& builder, const Operands& inputs,
                        const TensorType& /*output*/) const {
  return builder.Reduce(how_ == Kind::kMax ? Reducer::kMax : Reducer::kMean, *ReducedAxes(inputs));
}

ValueId EmitReduction(ParseContext& context, Kind how, ValueId input,
                      const std::vector<int64_t>& axes, bool keep_axes) {
  return context.Emit(std::make_shared<Reduction>(how, keep_axes),
                      {input, context.Constant(Literal::List(axes))});
}

ValueId EmitSoftmax(ParseContext& context, ValueId input, const std::vector<int64_t>& axes) {
  const ValueId largest = EmitReduction(context, Kind::kMax, input, axes, true);
  const ValueId powers = Emit(context, Op::kExp, {Emit(context, Op::kSub, {input, largest})});
  return Emit(context, Op::kDiv, {powers, EmitReduction(context, Kind::kSum, powers, axes, true)});
}

std::span<const OperatorInfo> ReductionOperators() {
  static constexpr OperatorInfo kOperators[] = {
      {.op_type = "ArgMax", .expand = ExpandArgMax},
      {.op_type = "ArgMin", .expand = ExpandArgMin},
      {.op_type = "ReduceL1", .expand = ExpandReduceL1, .optional_inputs = 1},
      {.op_type = "ReduceL2", .expand = ExpandSumOfSquares<true>, .optional_inputs = 1},
      {.op_type = "ReduceMax",
       .expand = ExpandReduce<Kind::kMax>,
       .layout = Layout::kAny,
       .optional_inputs = 1},
      {.op_type = "ReduceMean",
       .expand = ExpandReduce<Kind::kMean>,
       .layout = Layout::kAny,
       .optional_inputs = 1},
      {.op_type = "ReduceMin", .expand = ExpandReduce<Kind::kMin>, .optional_inputs = 1},
      {.op_type = "ReduceProd", .expand = ExpandReduce<Kind::kProduct>, .optional_inputs = 1},
      {.op_type = "ReduceSum", .expand = ExpandReduce<Kind::kSum>, .optional_inputs = 1},
      {.op_type = "ReduceSumSquare", .expand = ExpandSumOfSquares<false>, .optional_inputs = 1},
      {.op_type = "Softmax", .expand = ExpandSoftmax},
  };
  return kOperators;
}

}  // namespace fenc
