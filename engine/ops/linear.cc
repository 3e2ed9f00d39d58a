// MatMul and Gemm, and the linear models that are spelled with them.

#include <algorithm>
#include <cmath>

#include "base/status.h"
#include "engine/ops/movement.h"
#include "engine/ops/primitives.h"

namespace fenc {
namespace {

// As in NumPy, a list on the left is one row, and on the right one column.
struct Matrices {
  Matrices(const Operand& operand, bool is_left) : batch{{operand.dtype, operand.shape}} {
    Shape& shape = batch.shape;
    if (shape.size() == 1) shape.insert(is_left ? shape.begin() : shape.end(), 1);
    rows = shape[shape.size() - 2];
    columns = shape.back();
    shape.resize(shape.size() - 2);
  }

  StridedView StartsAlong(const Shape& output_batch) const {
    std::vector<MapAxis> axes = BroadcastAxes(batch.shape, output_batch);
    for (MapAxis& axis : axes) axis.stride *= rows * columns;
    return StridedView::Of(batch.dtype, axes);
  }

  Operand batch;
  int64_t rows;
  int64_t columns;
};

// Both operands are FP32, FP64 or INT64.
class MatMul final : public Operation {
 public:
  Traits traits() const override { return {.kind = "matmul"}; }

  absl::StatusOr<Types> Infer(const Operands& inputs) const override {
    if (inputs[0].rank() == 0 || inputs[1].rank() == 0) return Invalid("it cannot take a scalar");
    const Matrices left(inputs[0], true);
    const Matrices right(inputs[1], false);
    if (Differ(left.columns, right.rows))
      return Invalid(ToString(inputs[0]), " cannot be multiplied by ", ToString(inputs[1]));
    FENC_ASSIGN_OR_RETURN(Shape shape, Broadcast({left.batch, right.batch}));
    if (inputs[0].rank() > 1) shape.push_back(left.rows);
    if (inputs[1].rank() > 1) shape.push_back(right.columns);
    return Types{{inputs[0].dtype, shape}};
  }

  bool KeepsRows(const Operands& inputs) const override {
    const int rank = std::max(inputs[0].rank(), inputs[1].rank());
    if (rank <= 2) return OnlyFirstHasRows(inputs) && inputs[0].rank() == 2;
    return std::ranges::all_of(inputs, [&](const Operand& input) {
      return input.has_rows ? input.rank() == rank : input.rank() < rank || input.shape[0] == 1;
    });
  }

  Lowering Lower(const Operands& inputs, const Types& outputs) const override {
    Matrices left(inputs[0], true);
    Matrices right(inputs[1], false);
    // With one matrix on the right, those on the left are one tall matrix.
    if (Product(right.batch.shape) == 1) {
      left.rows *= Product(left.batch.shape);
      left.batch.shape = right.batch.shape = {};
    }
    const Shape batch = *Broadcast({left.batch, right.batch});
    return {{MatMulStep{Product(outputs[0].shape), left.rows, left.columns, right.columns,
                        left.StartsAlong(batch), right.StartsAlong(batch)}}};
  }
};

absl::StatusOr<DataType> TypeOfSums(const ParseContext& context) {
  const DataType type = context.dtype();
  for (const ValueId id : context.inputs) {
    if (const DataType other = context.OperandOf(id).dtype; other != type)
      return Invalid("expected an operand of ", NameOf(type), ", got ", NameOf(other));
  }
  if (IsInteger(type)) return DataType::kInt64;
  if (!IsFloat(type)) return Unsupported("it does not work on ", NameOf(type));
  return type == DataType::kFp64 ? type : DataType::kFp32;
}

ValueId EmitProduct(ParseContext& context, ValueId left, ValueId right, DataType type) {
  return context.Emit(std::make_shared<MatMul>(),
                      {EmitCast(context, left, type), EmitCast(context, right, type)});
}

ValueId EmitTranspose(ParseContext& context, ValueId matrix) {
  return context.Emit(std::make_shared<Transpose>(Permutation{1, 0}), {matrix});
}

absl::StatusOr<Values> ExpandMatMul(ParseContext& context) {
  FENC_ASSIGN_OR_RETURN(const DataType type, TypeOfSums(context));
  const ValueId product = EmitProduct(context, context.input(), context.input(1), type);
  return Values{EmitCast(context, product, context.dtype())};
}

absl::StatusOr<Values> ExpandGemm(ParseContext& context) {
  FENC_ASSIGN_OR_RETURN(const DataType type, TypeOfSums(context));
  Values factors;
  for (const char* transposed : {"transA", "transB"}) {
    const ValueId given = context.input(factors.size());
    if (const Operand matrix = context.OperandOf(given); !matrix.any_rank && matrix.rank() != 2)
      return Invalid("expected a matrix, got ", ToString(matrix));
    factors.push_back(context.attributes.Flag(transposed) ? EmitTranspose(context, given) : given);
  }
  const float alpha = context.attributes.Float("alpha").value_or(1);
  const float beta = context.attributes.Float("beta").value_or(1);
  if (!IsFloat(type) && (alpha != std::trunc(alpha) || beta != std::trunc(beta)))
    return Unsupported("on integers, alpha and beta must be whole numbers");
  const auto times = [&](float factor, ValueId value) {
    return factor == 1 ? value
                       : Emit(context, Op::kMul, {value, EmitScalar(context, factor, type)});
  };
  ValueId result = times(alpha, EmitProduct(context, factors[0], factors[1], type));
  if (context.input(2) != kNoValue && beta != 0) {
    result =
        Emit(context, Op::kAdd, {result, times(beta, EmitCast(context, context.input(2), type))});
  }
  return Values{EmitCast(context, result, context.dtype())};
}

// FP32 [N, targets]. The coefficients are those of each target in turn.
absl::StatusOr<ValueId> EmitScores(ParseContext& context, int64_t targets) {
  const std::optional<Literal> coefficients = context.attributes.AnyTensor("coefficients");
  const std::optional<Literal> intercepts = context.attributes.AnyTensor("intercepts");
  if (!coefficients || targets < 1 || coefficients->size() % targets != 0 ||
      (intercepts && intercepts->size() != targets)) {
    return Unsupported("it needs a row of coefficients, and any intercept, for each of ", targets,
                       " scores");
  }
  FENC_ASSIGN_OR_RETURN(const int rank, KnownRank(context, context.input()));
  if (rank > 2) return Invalid("its input has rank ", rank, "; expected 1 or 2");
  const DataType type = context.dtype() == DataType::kFp64 ? DataType::kFp64 : DataType::kFp32;
  const ValueId rows = rank == 2 ? context.input() : EmitUnsqueeze(context, context.input(), 0);
  const ValueId weights = EmitReshape(context, context.Constant(*coefficients), {targets, -1});
  ValueId scores = EmitProduct(context, rows, EmitTranspose(context, weights), type);
  if (intercepts) {
    scores =
        Emit(context, Op::kAdd, {scores, EmitCast(context, context.Constant(*intercepts), type)});
  }
  return EmitCast(context, scores, DataType::kFp32);
}

absl::StatusOr<Values> ExpandLinearRegressor(ParseContext& context) {
  context.attributes.Choice("post_transform", {"NONE"});
  FENC_ASSIGN_OR_RETURN(const ValueId scores,
                        EmitScores(context, context.attributes.Int("targets").value_or(1)));
  return Values{scores};
}

absl::StatusOr<Values> ExpandLinearClassifier(ParseContext& context) {
  context.attributes.Int("multi_class");  // It says how the model was trained.
  const int transform =
      context.attributes.Choice("post_transform", {"NONE", "LOGISTIC", "SOFTMAX"});
  std::optional<Literal> labels = context.attributes.AnyTensor("classlabels_strings");
  if (!labels) labels = context.attributes.AnyTensor("classlabels_ints");
  // Runtimes disagree on a binary model that has one score for its two classes.
  if (!labels || labels->size() < 2 || !context.attributes.AnyTensor("intercepts"))
    return Unsupported("it needs two or more class labels, and an intercept for each");
  FENC_ASSIGN_OR_RETURN(ValueId scores, EmitScores(context, labels->size()));
  const ValueId best =
      EmitReduction(context, AggregateStep::Kind::kFirstMax, scores, {1}, /*keep_axes=*/false);
  if (transform == 1) scores = Emit(context, Op::kSigmoid, {scores});
  if (transform == 2) scores = EmitSoftmax(context, scores, {1});
  return Values{EmitGather(context, context.Constant(*labels), best, 0), scores};
}

// The protocol has no maps, so the scores go as they are. The labels name their columns.
absl::StatusOr<Values> ExpandZipMap(ParseContext& context) {
  context.attributes.AnyTensor("classlabels_strings");
  context.attributes.AnyTensor("classlabels_int64s");
  return context.inputs;
}

}  // namespace

std::span<const OperatorInfo> LinearOperators() {
  static constexpr OperatorInfo kOperators[] = {
      {.op_type = "Gemm", .expand = ExpandGemm, .inputs = 2, .optional_inputs = 1},
      {.op_type = "MatMul", .expand = ExpandMatMul, .inputs = 2},
      {.domain = "ai.onnx.ml",
       .op_type = "LinearClassifier",
       .expand = ExpandLinearClassifier,
       .max_outputs = 2},
      {"ai.onnx.ml", "LinearRegressor", nullptr, ExpandLinearRegressor},
      {"ai.onnx.ml", "ZipMap", nullptr, ExpandZipMap},
  };
  return kOperators;
}

}  // namespace fenc
