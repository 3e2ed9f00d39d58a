// The operators that make a tensor from no data: Constant, ConstantOfShape, Range, Shape and Size.

#include <algorithm>
#include <cmath>

#include "base/status.h"
#include "engine/ops/primitives.h"

namespace fenc {
namespace {

// Operand 0 is the value, and operand 1 the shape.
class Fill final : public Operation {
 public:
  bool IsParameter(size_t operand) const override { return operand == 1; }

  bool KeepsRows(const Operands& inputs) const override { return !inputs[0].has_rows; }
  bool KeepsRowsLoosely(const Operands& inputs) const override { return KeepsRows(inputs); }

  absl::StatusOr<Types> InferLoosely(const Operands& inputs) const override {
    return Types{OfKnownSizes(inputs[0].dtype, inputs[1])};
  }

  absl::StatusOr<Types> Infer(const Operands& inputs) const override {
    const std::vector<int64_t> sizes = inputs[1].Integers();
    const TensorType output{inputs[0].dtype, {sizes.begin(), sizes.end()}};
    FENC_RETURN_IF_ERROR(ByteSize(output).status());
    return Types{output};
  }

  Lowering Lower(const Operands& inputs, const Types& outputs) const override {
    return {{MapStep::Of(SizeOf(inputs[0].dtype), {{MapAxis{Product(outputs[0].shape), 0}}})}};
  }
};

// The operands are start and delta as data, and then start, limit and delta as parameters.
class Range final : public Operation {
 public:
  bool IsParameter(size_t operand) const override { return operand >= 2; }

  absl::StatusOr<Types> InferLoosely(const Operands& inputs) const override {
    return Types{{inputs[0].dtype, {kFreeDim}}};
  }

  absl::StatusOr<Types> Infer(const Operands& inputs) const override {
    const DataType type = inputs[0].dtype;
    long double values[3];  // Wide enough for any int64.
    for (int i = 0; i < 3; ++i) {
      const Operand& input = inputs[2 + i];
      if (input.dtype != type || Product(input.shape) != 1 || !IsLookupType(type) ||
          type == DataType::kBytes) {
        return Invalid("expected three numbers of one type, got ", ToString(input));
      }
      const Word word = input.Integers()[0];
      values[i] = static_cast<long double>(word);
      if (IsFloat(type))
        values[i] = FromWord<double>(Apply({Op::kCast, type, DataType::kFp64}, word));
    }
    long double steps = (values[1] - values[0]) / values[2];
    if (type == DataType::kFp32) steps = static_cast<float>(steps);
    if (type == DataType::kFp64) steps = static_cast<double>(steps);
    if (!std::isfinite(steps) || steps > 1e12L) return Invalid("the range is endless or too long");
    return Types{{type, {static_cast<int64_t>(std::max(std::ceil(steps), 0.0L))}}};
  }

  Lowering Lower(const Operands& inputs, const Types& outputs) const override {
    const DataType type = inputs[0].dtype;
    const int64_t size = outputs[0].shape[0];
    const StridedView scalar = StridedView::Of(type, {{MapAxis{size, 0}}});
    return {{PointwiseStep{size,
                           {Op::kRamp, type, type},
                           2,
                           {scalar, scalar},
                           StridedView::Of(type, {{MapAxis{size, 1}}})}}};
  }
};

class ShapeOf final : public Operation, public ShapeReader {
 public:
  ShapeOf(int64_t start, int64_t end) : start_(start), end_(end) {}

  Traits traits() const override { return {.shape_reader = this}; }

  absl::StatusOr<Types> InferLoosely(const Operands& /*inputs*/) const override {
    return Types{{DataType::kInt64, {kFreeDim}}};
  }

  absl::StatusOr<Types> Infer(const Operands& inputs) const override {
    return Types{{DataType::kInt64, {std::ssize(FromShape(inputs))}}};
  }

  Lowering Lower(const Operands& /*inputs*/, const Types& /*outputs*/) const override {
    return {};  // It is evaluated when a binding is made.
  }

  Shape FromShape(const Operands& inputs) const override {
    if (inputs[0].any_rank) return Shape{kFreeDim};
    const int64_t rank = inputs[0].rank();
    const auto place = [&](int64_t given) {
      return inputs[0].shape.begin() +
             std::clamp<int64_t>(given < 0 ? given + rank : given, 0, rank);
    };
    return Shape(place(start_), std::max(place(start_), place(end_)));
  }

 private:
  int64_t start_;
  int64_t end_;
};

absl::StatusOr<Values> ExpandConstant(ParseContext& context) {
  Attributes& attributes = context.attributes;
  std::vector<Literal> given;
  for (const char* name : {"value", "value_floats", "value_ints", "value_strings"}) {
    if (const std::optional<Literal> tensor = attributes.AnyTensor(name)) given.push_back(*tensor);
  }
  if (const auto real = attributes.Float("value_float"))
    given.push_back(Literal::Scalar(DataType::kFp32, ToWord(*real)));
  if (const auto integer = attributes.Int("value_int"))
    given.push_back(Literal::Scalar(DataType::kInt64, *integer));
  if (const auto text = attributes.String("value_string"))
    given.push_back(Literal::Texts({{*text}}, {}));
  FENC_RETURN_IF_ERROR(attributes.CheckAllRead());
  if (given.size() != 1) return Invalid("it has ", given.size(), " values; expected 1");
  return Values{context.Constant(given[0])};
}

absl::StatusOr<Values> ExpandConstantOfShape(ParseContext& context) {
  const Literal value =
      context.attributes.AnyTensor("value").value_or(Literal::Scalar(DataType::kFp32, 0));
  if (value.size() != 1)
    return Invalid("value is ", ToString(value.type), "; expected one element");
  return Values{context.Emit(std::make_shared<Fill>(), {context.Constant(value), context.input()})};
}

absl::StatusOr<Values> ExpandRange(ParseContext& context) {
  return Values{EmitRange(context, context.input(), context.input(1), context.input(2))};
}

absl::StatusOr<Values> ExpandSize(ParseContext& context) {
  const ValueId shape = context.Emit(std::make_shared<ShapeOf>(0, INT64_MAX), context.inputs);
  return Values{
      EmitReduction(context, AggregateStep::Kind::kProduct, shape, {0}, /*keep_axes=*/false)};
}

absl::StatusOr<OperationPtr> ParseShape(ParseContext& context) {
  return std::make_shared<ShapeOf>(context.attributes.Int("start").value_or(0),
                                   context.attributes.Int("end").value_or(INT64_MAX));
}

}  // namespace

ValueId EmitRange(ParseContext& context, ValueId start, ValueId limit, ValueId delta) {
  return context.Emit(std::make_shared<Range>(), {start, delta, start, limit, delta});
}

std::span<const OperatorInfo> GeneratorOperators() {
  static constexpr OperatorInfo kOperators[] = {
      {.op_type = "Constant", .expand = ExpandConstant, .inputs = 0},
      {.op_type = "ConstantOfShape", .expand = ExpandConstantOfShape},
      {.op_type = "Range", .expand = ExpandRange, .inputs = 3},
      {.op_type = "Shape", .parse = ParseShape},
      {.op_type = "Size", .expand = ExpandSize},
  };
  return kOperators;
}

}  // namespace fenc
