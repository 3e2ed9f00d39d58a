// The operation behind all arithmetic: one function over operands that are broadcast together.

#include <algorithm>

#include "base/status.h"
#include "engine/ops/filter_builder.h"
#include "engine/ops/primitives.h"
#include "engine/ops/resample_builder.h"
#include "engine/ops/text_cast.h"

namespace fenc {
namespace {

bool Accepts(Op op, DataType type) {
  switch (TraitsOf(op).takes) {
    case OpTraits::kAnything:
      return true;
    case OpTraits::kNoText:
      return type != DataType::kBytes;
    case OpTraits::kBools:
      return type == DataType::kBool;
    case OpTraits::kNumbers:
      return IsInteger(type) || IsFloat(type);
    case OpTraits::kIntegers:
      return IsInteger(type);
    case OpTraits::kFloats:
      return IsFloat(type);
  }
  __builtin_unreachable();
}

// A function of one tensor, and of a constant that varies along one of its axes at most.
struct ImageArithmetic {
  ElementOp element_op;
  int operand = 0;
  int axis = 0;
};

std::optional<ImageArithmetic> AsImageArithmetic(Function function, const Operands& inputs) {
  // With both known, as when the image also decides a shape, nothing tells which is the image.
  if (inputs.size() > 2 || (inputs.size() == 2 && inputs[0].data && inputs[1].data))
    return std::nullopt;
  const int image = inputs.size() == 2 && !inputs[1].data ? 1 : 0;
  ImageArithmetic result{.operand = image};
  std::vector<float> constants;
  if (inputs.size() == 2) {
    const Operand& constant = inputs[1 - image];
    const auto varies = [](int64_t size) { return size != 1; };
    if (!constant.data || constant.rank() > inputs[image].rank() || Product(constant.shape) == 0 ||
        std::ranges::count_if(constant.shape, varies) > 1 || !IsPixelType(constant.dtype)) {
      return std::nullopt;
    }
    result.axis =
        static_cast<int>(inputs[image].rank() -
                         (constant.shape.end() - std::ranges::find_if(constant.shape, varies)));
    for (const double value : constant.Reals()) constants.push_back(static_cast<float>(value));
  }
  std::optional<ElementOp> element_op = ElementOp::Of(function, constants, image == 1);
  if (!element_op) return std::nullopt;
  result.element_op = *std::move(element_op);
  return result;
}

}  // namespace

absl::StatusOr<Function> Pointwise::FunctionFor(const Operands& inputs) const {
  const DataType type = inputs.back().dtype;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const DataType wanted = op_ == Op::kWhere && i == 0 ? DataType::kBool : type;
    if (!inputs[i].present || inputs[i].dtype != wanted) {
      return Invalid("expected an operand of ", NameOf(wanted), ", got ",
                     inputs[i].present ? NameOf(inputs[i].dtype) : "none");
    }
  }
  if (!Accepts(op_, type)) return Unsupported("it does not work on ", NameOf(type));
  return Function{op_, type, op_ == Op::kCast || TraitsOf(op_).is_test ? to_ : type};
}

absl::StatusOr<Types> Pointwise::Infer(const Operands& inputs) const {
  FENC_ASSIGN_OR_RETURN(const Function function, FunctionFor(inputs));
  FENC_ASSIGN_OR_RETURN(const Shape shape, Broadcast(inputs));
  if (feature_axis_ && !shape.empty()) {
    const auto features_of = [&](const Shape& sizes) {
      const auto axis = ResolveAxis(*feature_axis_, static_cast<int>(sizes.size()));
      return axis.ok() ? sizes[*axis] : 1;
    };
    const int64_t features = features_of(inputs[0].shape);
    if (features != kFreeDim && features != features_of(shape)) {
      return Invalid("it has values for ", features_of(shape), " features, but its input has ",
                     features);
    }
  }
  return Types{{function.result, shape}};
}

absl::StatusOr<Types> Pointwise::InferLoosely(const Operands& inputs) const {
  FENC_ASSIGN_OR_RETURN(const Function function, FunctionFor(inputs));
  return Types{{.dtype = function.result, .any_rank = true}};
}

Lowering Pointwise::Lower(const Operands& inputs, const Types& outputs) const {
  const auto view = [&](const TensorType& type) {
    return StridedView::Of(op_ == Op::kWhere ? BitsOf(type.dtype) : type.dtype,
                           BroadcastAxes(type.shape, outputs[0].shape));
  };
  PointwiseStep step{Product(outputs[0].shape), *FunctionFor(inputs),
                     static_cast<int>(inputs.size())};
  std::ranges::transform(inputs, step.inputs.begin(), view);
  step.output = view(outputs[0]);
  return {{step}};
}

bool Pointwise::KeepsRows(const Operands& inputs) const {
  const int rank = std::ranges::max(inputs, {}, &Operand::rank).rank();
  return std::ranges::all_of(inputs, [&](const Operand& input) {
    return input.has_rows ? input.rank() == rank : input.rank() < rank || input.shape[0] == 1;
  });
}

Link Pointwise::LinkOf(const Operands& inputs) const {
  const std::optional<ImageArithmetic> found = AsImageArithmetic(*FunctionFor(inputs), inputs);
  return found ? Link{Link::kArithmetic, found->operand} : Link{};
}

bool Pointwise::Compose(FilterBuilder& builder, const Operands& inputs,
                        const TensorType& output) const {
  std::optional<ImageArithmetic> found = AsImageArithmetic(*FunctionFor(inputs), inputs);
  // A constant may also widen the image, as when grey becomes colour.
  return found && inputs[found->operand].shape == output.shape &&
         builder.AddArithmetic(std::move(found->element_op), found->axis, output.dtype);
}

bool Pointwise::Reframe(ResampleBuilder& builder, const Operands& inputs,
                        const TensorType& output) const {
  LevelOp op{*FunctionFor(inputs)};
  const std::optional<ImageArithmetic> found = AsImageArithmetic(op.function, inputs);
  if (!found || inputs[found->operand].shape != output.shape) return false;
  if (inputs.size() == 2) op.constants = inputs[1 - found->operand].Integers();
  op.constant_first = found->operand == 1;
  return builder.AddArithmetic(std::move(op), found->axis);
}

OperationPtr Pointwise::Permuted(std::span<const int64_t> permutation) const {
  if (!feature_axis_) return std::make_shared<Pointwise>(*this);
  return std::make_shared<Pointwise>(op_, to_, AxisAfter(permutation, *feature_axis_));
}

absl::StatusOr<Shape> Broadcast(const Operands& inputs) {
  Shape shape;
  for (const Operand& input : inputs) {
    if (input.shape.size() > shape.size())
      shape.insert(shape.begin(), input.shape.size() - shape.size(), 1);
    for (int back = 1; back <= input.rank(); ++back) {
      int64_t& size = shape[shape.size() - back];
      const int64_t mine = input.shape[input.rank() - back];
      if (mine == 1 || mine == size || (mine == kFreeDim && size != 1)) continue;
      if (size != 1 && size != kFreeDim) {
        return Invalid(ToString(input), " cannot be broadcast with ",
                       ToString({input.dtype, shape}));
      }
      size = mine;
    }
  }
  if (shape.size() > kMaxStepAxes)
    return Unsupported("rank ", shape.size(), " is past ", kMaxStepAxes);
  return shape;
}

std::vector<MapAxis> BroadcastAxes(const Shape& input, const Shape& output) {
  const Shape strides = DenseStrides(input);
  const size_t missing = output.size() - input.size();
  std::vector<MapAxis> axes(output.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    axes[i] = {output[i], i < missing || input[i - missing] == 1 ? 0 : strides[i - missing]};
  }
  return axes;
}

absl::StatusOr<int> KnownRank(const ParseContext& context, ValueId value) {
  const Operand operand = context.OperandOf(value);
  if (operand.any_rank)
    return Invalid("its input's rank is unknown; give the model's input a shape");
  return operand.rank();
}

ValueId EmitCast(ParseContext& context, ValueId input, DataType to) {
  const DataType from = context.OperandOf(input).dtype;
  if (from == to) return input;
  if (from == DataType::kBytes || to == DataType::kBytes)
    return context.Emit(std::make_shared<TextCast>(to), {input});
  return context.Emit(std::make_shared<Pointwise>(Op::kCast, to), {input});
}

ValueId EmitScalar(ParseContext& context, double value, DataType type) {
  return EmitCast(context, context.Constant(Literal::Scalar(DataType::kFp64, ToWord(value))), type);
}

}  // namespace fenc
