// Transpose, Concat and FeatureVectorizer.

#include "engine/ops/movement.h"

#include <algorithm>
#include <numeric>

#include "base/status.h"
#include "engine/ops/filter_builder.h"
#include "engine/ops/primitives.h"
#include "engine/ops/resample_builder.h"

namespace fenc {
namespace {

class Concat final : public Operation, public RowMover, public Permutable {
 public:
  explicit Concat(int64_t axis) : axis_(axis) {}

  Traits traits() const override {
    return {.only_moves = true, .row_mover = this, .permutable = this};
  }

  absl::StatusOr<Types> Infer(const Operands& inputs) const override {
    FENC_ASSIGN_OR_RETURN(const int axis, ResolveAxis(axis_, inputs[0].rank()));
    TensorType output{inputs[0].dtype, inputs[0].shape};
    output.shape[axis] = 0;
    for (const Operand& input : inputs) {
      bool fits = input.present && input.dtype == output.dtype && input.rank() == output.rank();
      for (int i = 0; fits && i < output.rank(); ++i) {
        int64_t& size = output.shape[i];
        const bool free = size == kFreeDim || input.shape[i] == kFreeDim;
        if (i == axis) size = free ? kFreeDim : size + input.shape[i];
        if (i != axis && free) size = std::max(size, input.shape[i]);
        fits = i == axis || free || size == input.shape[i];
      }
      if (!fits) {
        return Invalid(ToString(input), " cannot be joined to ", ToString(inputs[0]),
                       " along axis ", axis);
      }
    }
    return Types{output};
  }

  bool KeepsRows(const Operands& inputs) const override {
    return std::ranges::all_of(inputs, &Operand::has_rows) && MovesWithinRows(inputs);
  }

  OperationPtr Permuted(std::span<const int64_t> permutation) const override {
    return std::make_shared<Concat>(AxisAfter(permutation, axis_));
  }

  bool IsView(const Operands& inputs) const override { return inputs.size() == 1; }
  bool MovesWithinRows(const Operands& inputs) const override {
    return *ResolveAxis(axis_, inputs[0].rank()) != 0;
  }

  Lowering Lower(const Operands& inputs, const Types& outputs) const override {
    const int axis = *ResolveAxis(axis_, inputs[0].rank());
    const auto row_of = [&](const TensorType& type) {
      return Product(std::span(type.shape).subspan(axis));
    };
    const int64_t rows = Product(std::span(outputs[0].shape).first(axis));
    const DataType bits = BitsOf(outputs[0].dtype);
    Lowering steps;
    int64_t offset = 0;
    for (int i = 0; i < std::ssize(inputs); offset += row_of(inputs[i++])) {
      const int64_t row = row_of(inputs[i]);
      if (row == 0) continue;
      const StridedView from = StridedView::Of(bits, {{MapAxis{rows * row, 1}}});
      const StridedView to =
          StridedView::Of(bits, {{MapAxis{rows, row_of(outputs[0])}, MapAxis{row, 1}}}, offset);
      steps.push_back(
          {PointwiseStep{rows * row, {Op::kCopy, bits, bits}, 1, {from}, to}, std::vector{i}});
    }
    return steps;
  }

 private:
  int64_t axis_;
};

absl::StatusOr<OperationPtr> ParseConcat(ParseContext& context) {
  const std::optional<int64_t> axis = context.attributes.Int("axis");
  if (!axis) return Invalid("it has no axis");
  if (std::ranges::count(context.inputs, kNoValue) > 0) return Invalid("an input is left out");
  return std::make_shared<Concat>(*axis);
}

// Each input becomes rows of FP32, of its stated width. A list is one row.
absl::StatusOr<Values> ExpandFeatureVectorizer(ParseContext& context) {
  const std::optional<std::vector<int64_t>> widths = context.attributes.Ints("inputdimensions");
  if (!widths || widths->size() != context.inputs.size() || std::ranges::min(*widths) < 1)
    return Invalid("inputdimensions must have a width for each input");
  Values parts;
  for (size_t i = 0; i < widths->size(); ++i) {
    FENC_ASSIGN_OR_RETURN(const int rank, KnownRank(context, context.input(i)));
    const ValueId floats = EmitCast(context, context.input(i), DataType::kFp32);
    parts.push_back(EmitReshape(context, floats, {rank > 1 ? 0 : 1, (*widths)[i]}));
  }
  return Values{EmitConcat(context, parts, 1)};
}

absl::StatusOr<OperationPtr> ParseTranspose(ParseContext& context) {
  const Operand input = context.OperandOf(context.input());
  const std::optional<Permutation> given = context.attributes.Ints("perm");
  if (!given) FENC_RETURN_IF_ERROR(KnownRank(context, context.input()).status());
  const size_t rank = given ? given->size() : input.rank();
  if (rank > kMaxStepAxes)
    return Unsupported("rank ", rank, " is past the limit of ", kMaxStepAxes);
  Permutation reversed(rank);
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  if (given && !std::ranges::is_permutation(*given, reversed)) {
    return Invalid("perm must name each of the input's axes once");
  }
  return std::make_shared<Transpose>(given.value_or(reversed));
}

}  // namespace

ValueId EmitConcat(ParseContext& context, const Values& inputs, int64_t axis) {
  return context.Emit(std::make_shared<Concat>(axis), inputs);
}

Permutation ToChannelsLast(int rank) {
  Permutation order(rank);
  std::iota(order.begin(), order.end(), 0);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

Permutation ToChannelsFirst(int rank) {
  const Permutation forth = ToChannelsLast(rank);
  Permutation back(rank);
  for (int axis = 0; axis < rank; ++axis) back[forth[axis]] = axis;
  return back;
}

bool Transpose::Compose(FilterBuilder& builder, const Operands& /*inputs*/,
                        const TensorType& /*output*/) const {
  return builder.Transpose(permutation_);
}

bool Transpose::Reframe(ResampleBuilder& builder, const Operands& /*inputs*/,
                        const TensorType& /*output*/) const {
  builder.Transpose(permutation_);
  return true;
}

absl::StatusOr<Types> Transpose::Infer(const Operands& inputs) const {
  if (inputs[0].shape.size() != permutation_.size()) {
    return Invalid("perm must name each axis of ", ToString(inputs[0]), " once");
  }
  TensorType output{inputs[0].dtype};
  for (const int64_t axis : permutation_) output.shape.push_back(inputs[0].shape[axis]);
  return Types{output};
}

bool Transpose::IsView(const Operands& inputs) const {
  if (inputs[0].any_rank) return false;
  Permutation moved = permutation_;
  std::erase_if(moved, [&](int64_t axis) { return inputs[0].shape[axis] == 1; });
  return std::ranges::is_sorted(moved);
}

Lowering Transpose::Lower(const Operands& inputs, const Types& /*outputs*/) const {
  const Shape strides = DenseStrides(inputs[0].shape);
  std::vector<MapAxis> axes;
  axes.reserve(permutation_.size());
  for (const int64_t axis : permutation_) axes.push_back({inputs[0].shape[axis], strides[axis]});
  return {{MapStep::Of(SizeOf(inputs[0].dtype), axes)}};
}

std::span<const OperatorInfo> MovementOperators() {
  static constexpr OperatorInfo kOperators[] = {
      {.op_type = "Concat",
       .parse = ParseConcat,
       .layout = Layout::kAny,
       .optional_inputs = OperatorInfo::kAny},
      {.domain = "ai.onnx.ml",
       .op_type = "FeatureVectorizer",
       .expand = ExpandFeatureVectorizer,
       .optional_inputs = OperatorInfo::kAny},
      {.op_type = "Transpose", .parse = ParseTranspose},
  };
  return kOperators;
}

}  // namespace fenc
