// ReduceSum, ReduceMean, ReduceMax, ReduceMin and ArgMax.

#include <algorithm>
#include <limits>

#include "base/status.h"
#include "engine/ops/filter_builder.h"
#include "engine/ops/primitives.h"

namespace fenc {
namespace {

using Kind = AggregateStep::Kind;

Word StartOf(Kind how, DataType type) {
  if (how != Kind::kMax && how != Kind::kMin) return 0;
  const double infinity = std::numeric_limits<double>::infinity() * (how == Kind::kMax ? -1 : 1);
  if (type == DataType::kBool) return how == Kind::kMax ? 0 : 1;
  // The cast saturates.
  return ConvertedWord(infinity, IsFloat(type) ? DataType::kFp64 : type);
}

template <Kind kHow>
absl::StatusOr<Values> ExpandReduce(ParseContext& context) {
  const bool keep_axes = context.attributes.Int("keepdims") != 0;
  const bool empty_means_none = context.attributes.Flag("noop_with_empty_axes");
  return Values{context.Emit(std::make_shared<Reduction>(kHow, keep_axes, empty_means_none),
                             {context.input(), context.InputOrInts(1, "axes")})};
}

absl::StatusOr<Values> ExpandArgMax(ParseContext& context) {
  const Kind how = context.attributes.Flag("select_last_index") ? Kind::kLastMax : Kind::kFirstMax;
  const ValueId axis =
      context.Constant(Literal::List({context.attributes.Int("axis").value_or(0)}));
  return Values{
      context.Emit(std::make_shared<Reduction>(how, context.attributes.Int("keepdims") != 0),
                   {context.input(), axis})};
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
      (type == DataType::kBool && (how_ == Kind::kSum || how_ == Kind::kMean))) {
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
  if (inputs[0].rank() == 4 && how_ != Kind::kSum && std::ranges::count(output.shape, 0) == 0) {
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
  const bool pools = how_ == Kind::kMax || (how_ == Kind::kMean && IsFloat(inputs[0].dtype));
  return {pools && inputs[0].rank() >= 3 ? Link::kEnds : Link::kNone};
}

bool Reduction::Compose(FilterBuilder& builder, const Operands& inputs,
                        const TensorType& /*output*/) const {
  return builder.Reduce(how_ == Kind::kMax ? Reducer::kMax : Reducer::kMean, *ReducedAxes(inputs));
}

std::span<const OperatorInfo> ReductionOperators() {
  static constexpr OperatorInfo kOperators[] = {
      {.op_type = "ArgMax", .expand = ExpandArgMax},
      {.op_type = "ReduceMax",
       .expand = ExpandReduce<Kind::kMax>,
       .layout = Layout::kAny,
       .optional_inputs = 1},
      {.op_type = "ReduceMean",
       .expand = ExpandReduce<Kind::kMean>,
       .layout = Layout::kAny,
       .optional_inputs = 1},
      {.op_type = "ReduceMin", .expand = ExpandReduce<Kind::kMin>, .optional_inputs = 1},
      {.op_type = "ReduceSum", .expand = ExpandReduce<Kind::kSum>, .optional_inputs = 1},
  };
  return kOperators;
}

}  // namespace fenc
