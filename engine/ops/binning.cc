// Bucketize and OneHot, each spelled with comparisons.

#include <bit>
#include <limits>

#include "base/status.h"
#include "engine/ops/primitives.h"

namespace fenc {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

ValueId EmitFloats(ParseContext& context, std::vector<float> floats, DataType type) {
  const TensorType list{DataType::kFp32, {std::ssize(floats)}};
  return EmitCast(context, context.Constant({list, HostBuffer::Of(std::move(floats))}), type);
}

// The last of the edges that `x` is not below. Column fusion takes this in.
ValueId ScanEdges(ParseContext& context, ValueId x, const std::vector<float>& edges) {
  const ValueId below =
      Emit(context, Op::kLess,
           {EmitUnsqueeze(context, x, -1), EmitFloats(context, edges, context.OperandOf(x).dtype)});
  return EmitReduction(context, AggregateStep::Kind::kLastMax, Emit(context, Op::kNot, {below}),
                       {-1},
                       /*keep_axes=*/false);
}

// The same by binary search.
ValueId SearchEdges(ParseContext& context, ValueId x, const std::vector<float>& edges) {
  const auto integer = [&](size_t value) {
    return context.Constant(Literal::Scalar(DataType::kInt64, static_cast<Word>(value)));
  };
  const ValueId list = EmitFloats(context, edges, context.OperandOf(x).dtype);
  ValueId place = integer(0);
  for (size_t step = std::bit_floor(edges.size() - 1); step > 0; step /= 2) {
    const ValueId next =
        Emit(context, Op::kMin,
             {Emit(context, Op::kAdd, {place, integer(step)}), integer(edges.size() - 1)});
    const ValueId below = Emit(context, Op::kLess, {x, EmitGather(context, list, next, 0)});
    place = Emit(context, Op::kWhere, {below, place, next});
  }
  return place;
}

// TensorFlow's, which tf2onnx leaves in Keras's Discretization. A boundary belongs to the bucket
// above it, NaN to the last, and integers are compared as FP32.
absl::StatusOr<Values> ExpandBucketize(ParseContext& context) {
  const std::optional<Literal> boundaries = context.attributes.AnyTensor("boundaries");
  if (!boundaries || boundaries->type.dtype != DataType::kFp32)
    return Invalid("it needs boundaries, as a list of floats");
  std::vector<float> edges = {-kInfinity};
  for (const float boundary : boundaries->values<float>()) {
    if (!(boundary >= edges.back())) return Invalid("its boundaries must be in rising order");
    edges.push_back(boundary);
  }
  constexpr size_t kMostToScan = 128;
  const DataType type = context.dtype() == DataType::kFp64 ? DataType::kFp64 : DataType::kFp32;
  const ValueId x = EmitCast(context, context.input(), type);
  const ValueId bucket = (edges.size() <= kMostToScan ? ScanEdges : SearchEdges)(context, x, edges);
  return Values{EmitCast(context, bucket, DataType::kInt32)};
}

// An index that is out of range, or NaN, has no element that is on.
absl::StatusOr<Values> ExpandOneHot(ParseContext& context) {
  const auto integer = [&](Word value) {
    return context.Constant(Literal::Scalar(DataType::kInt64, value));
  };
  int64_t axis = context.attributes.Int("axis").value_or(-1);
  if (axis != -1) {
    FENC_ASSIGN_OR_RETURN(const int rank, KnownRank(context, context.input()));
    FENC_ASSIGN_OR_RETURN(const int place, ResolveAxis(axis, rank + 1));
    axis = place - (rank + 1);
  }
  const ValueId depth =
      EmitReshape(context, EmitCast(context, context.input(1), DataType::kInt64), {});
  ValueId index = EmitCast(context, context.input(), DataType::kInt64);
  if (context.node.opset >= 11) {  // From then on, a negative one counts from the end.
    index = Emit(context, Op::kWhere,
                 {Emit(context, Op::kLess, {index, integer(0)}),
                  Emit(context, Op::kAdd, {index, depth}), index});
  }
  ValueId positions = EmitRange(context, integer(0), depth, integer(1));
  for (int64_t after = axis + 1; after < 0; ++after)
    positions = EmitUnsqueeze(context, positions, -1);
  const ValueId is_on = Emit(context, Op::kEqual, {EmitUnsqueeze(context, index, axis), positions});
  const ValueId off_and_on = EmitReshape(context, context.input(2), {2});
  return Values{Emit(context, Op::kWhere,
                     {is_on, EmitGather(context, off_and_on, integer(1), 0),
                      EmitGather(context, off_and_on, integer(0), 0)})};
}

}  // namespace

std::span<const OperatorInfo> BinningOperators() {
  static constexpr OperatorInfo kOperators[] = {
      {.op_type = "Bucketize", .expand = ExpandBucketize},
      {.op_type = "OneHot", .expand = ExpandOneHot, .inputs = 3},
  };
  return kOperators;
}

}  // namespace fenc
