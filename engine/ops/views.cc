// The operators that change only a shape: Identity, Reshape, Flatten, Squeeze and Unsqueeze.

#include <algorithm>
#include <functional>

#include <absl/strings/str_join.h>

#include "base/status.h"
#include "engine/ops/filter_builder.h"
#include "engine/ops/primitives.h"
#include "engine/ops/resample_builder.h"

namespace fenc {
namespace {

class View final : public Operation, public Composable {
 public:
  // Gives nothing if the output's rank cannot be known until a request comes.
  using Reshaper = std::function<absl::StatusOr<std::optional<Shape>>(const Operands&)>;

  explicit View(Reshaper reshape, bool is_reshape = false)
      : reshape_(std::move(reshape)), is_reshape_(is_reshape) {}

  Traits traits() const override { return {.only_moves = true, .composable = this}; }

  bool IsParameter(size_t operand) const override { return operand == 1; }
  bool IsView(const Operands& /*inputs*/) const override { return true; }
  Lowering Lower(const Operands& /*inputs*/, const Types& /*outputs*/) const override { return {}; }

  bool KeepsRows(const Operands& inputs) const override {
    if (is_reshape_) return inputs[0].has_rows;
    // A Squeeze that lists no axes would drop the first from a request of one row.
    const bool lists_none =
        inputs.size() > 1 && (!inputs[1].present || Product(inputs[1].shape) == 0);
    return OnlyFirstHasRows(inputs) && !lists_none;
  }

  bool KeepsRowsLoosely(const Operands& inputs) const override {
    return is_reshape_ && inputs[0].has_rows && inputs[1].has_rows;
  }

  absl::StatusOr<Types> Infer(const Operands& inputs) const override {
    FENC_ASSIGN_OR_RETURN(const std::optional<Shape> shape, reshape_(inputs));
    return Types{{inputs[0].dtype, shape.value_or(Shape{}), !shape}};
  }

  // A Reshape's rank is known even when its sizes are not.
  absl::StatusOr<Types> InferLoosely(const Operands& inputs) const override {
    return is_reshape_ ? Types{OfListedSizes(inputs[0].dtype, inputs[1])}
                       : Operation::InferLoosely(inputs);
  }

  Link LinkOf(const Operands& /*inputs*/) const override { return {Link::kMoves}; }
  bool Compose(FilterBuilder& builder, const Operands& /*inputs*/,
               const TensorType& output) const override {
    return builder.Reshape(output.shape);
  }
  bool Reframe(ResampleBuilder& builder, const Operands& /*inputs*/,
               const TensorType& output) const override {
    return builder.Reshape(output.shape);
  }

 private:
  Reshaper reshape_;
  bool is_reshape_;
};

absl::StatusOr<std::optional<Shape>> Reshape(const Operands& inputs, bool allow_zero) {
  const std::vector<int64_t> wanted = inputs[1].Integers();
  if (wanted.size() > kMaxTensorRank) return Invalid("rank ", wanted.size(), " is past the limit");
  const auto mismatch = [&] {
    return Invalid(ToString(inputs[0]), " cannot be reshaped to [", absl::StrJoin(wanted, ", "),
                   "]");
  };
  // A copied size cancels out, so it is left out of both products even when it is free.
  Shape shape(wanted.begin(), wanted.end());
  Shape have = inputs[0].shape;
  TensorType given{DataType::kUint8};
  bool copies_zero = false;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i] == 0 && !allow_zero) {
      if (i >= have.size()) return mismatch();
      shape[i] = std::exchange(have[i], 1);
      copies_zero |= shape[i] == 0;
    } else if (wanted[i] != -1) {
      given.shape.push_back(wanted[i]);
    }
  }
  const int64_t needed = ByteSize(given).value_or(-1);
  const auto unknowns = std::ranges::count(wanted, -1);
  const int64_t elements = FreeProduct(have);
  if (needed < 0 || unknowns > 1 || (unknowns == 1 && needed == 0)) return mismatch();
  if (elements == kFreeDim) return shape;
  if (unknowns == 0 && elements != needed && !copies_zero) return mismatch();
  if (unknowns == 0) return shape;
  if (elements % needed != 0) return mismatch();
  shape[std::ranges::find(wanted, -1) - wanted.begin()] = elements / needed;
  return shape;
}

absl::StatusOr<std::optional<Shape>> Squeeze(const Operands& inputs) {
  Shape shape = inputs[0].shape;
  if (!inputs[1].present || Product(inputs[1].shape) == 0) {
    if (FreeProduct(shape) == kFreeDim) return std::nullopt;
    shape.erase(std::ranges::remove(shape, 1).begin(), shape.end());
    return shape;
  }
  FENC_ASSIGN_OR_RETURN(const auto dropped, ResolveAxes(inputs[1].Integers(), inputs[0].rank()));
  for (int axis = inputs[0].rank() - 1; axis >= 0; --axis) {
    if (!dropped[axis]) continue;
    if (shape[axis] != 1 && shape[axis] != kFreeDim) {
      return Invalid("axis ", axis, " of ", ToString(inputs[0]), " is not of size 1");
    }
    shape.erase(shape.begin() + axis);
  }
  return shape;
}

absl::StatusOr<std::optional<Shape>> Unsqueeze(const Operands& inputs) {
  if (!inputs[1].present) return Invalid("it has no axes");
  const std::vector<int64_t> axes = inputs[1].Integers();
  FENC_ASSIGN_OR_RETURN(const auto added,
                        ResolveAxes(axes, inputs[0].rank() + static_cast<int>(axes.size())));
  Shape shape;
  const int64_t* next = inputs[0].shape.data();
  for (const bool is_new : added) shape.push_back(is_new ? 1 : *next++);
  return shape;
}

OperationPtr MakeReshape(bool allow_zero) {
  return std::make_shared<View>(
      [allow_zero](const Operands& inputs) { return Reshape(inputs, allow_zero); },
      /*is_reshape=*/true);
}

absl::StatusOr<Values> ExpandIdentity(ParseContext& context) { return context.inputs; }

absl::StatusOr<OperationPtr> ParseReshape(ParseContext& context) {
  return MakeReshape(context.attributes.Flag("allowzero"));
}

absl::StatusOr<OperationPtr> ParseFlatten(ParseContext& context) {
  const int64_t given = context.attributes.Int("axis").value_or(1);
  return std::make_shared<View>(
      [given](const Operands& inputs) -> absl::StatusOr<std::optional<Shape>> {
        const int rank = inputs[0].rank();
        FENC_ASSIGN_OR_RETURN(const int axis, given == rank ? rank : ResolveAxis(given, rank));
        const std::span<const int64_t> sizes = inputs[0].shape;
        return Shape{FreeProduct(sizes.first(axis)), FreeProduct(sizes.subspan(axis))};
      });
}

template <auto kReshape>
absl::StatusOr<Values> ExpandWithAxes(ParseContext& context) {
  return Values{context.Emit(std::make_shared<View>(kReshape),
                             {context.input(), context.InputOrInts(1, "axes")})};
}

}  // namespace

ValueId EmitUnsqueeze(ParseContext& context, ValueId input, int64_t axis) {
  return context.Emit(std::make_shared<View>(Unsqueeze),
                      {input, context.Constant(Literal::List({axis}))});
}

ValueId EmitReshape(ParseContext& context, ValueId input, const std::vector<int64_t>& shape) {
  return context.Emit(MakeReshape(false), {input, context.Constant(Literal::List(shape))});
}

std::span<const OperatorInfo> ViewOperators() {
  static constexpr OperatorInfo kOperators[] = {
      {.op_type = "Flatten", .parse = ParseFlatten},
      {.op_type = "Identity", .expand = ExpandIdentity},
      {.op_type = "Reshape", .parse = ParseReshape, .inputs = 2},
      {.op_type = "Squeeze", .expand = ExpandWithAxes<Squeeze>, .optional_inputs = 1},
      {.op_type = "Unsqueeze", .expand = ExpandWithAxes<Unsqueeze>, .optional_inputs = 1},
  };
  return kOperators;
}

}  // namespace fenc
