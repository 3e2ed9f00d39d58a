// The operators that pick elements by their indices: Gather, GatherElements, GatherND and
// ArrayFeatureExtractor.

#include <algorithm>
#include <functional>

#include "base/status.h"
#include "engine/ops/primitives.h"

namespace fenc {
namespace {

using Sizes = std::span<const int64_t>;

absl::Status CheckIndexType(const Operand& indices) {
  if (indices.dtype == DataType::kInt32 || indices.dtype == DataType::kInt64)
    return absl::OkStatus();
  return Invalid("its indices are ", NameOf(indices.dtype), "; expected INT32 or INT64");
}

// `in_data` and `in_indices` are the output's axes, with their strides in each input.
GatherStep StepFor(const Operands& inputs, std::span<const MapAxis> in_data,
                   std::span<const MapAxis> in_indices, int first_axis, int depth = 1) {
  const DataType type = inputs[0].dtype;
  GatherStep step{.data = StridedView::Of(BitsOf(type), in_data),
                  .indices = StridedView::Of(inputs[1].dtype, in_indices),
                  .depth = depth,
                  .filler = type == DataType::kBytes ? reinterpret_cast<Word>(kEmptyText) : 0};
  step.elements = step.data.walk.Elements();
  const Shape strides = DenseStrides(inputs[0].shape);
  for (int i = 0; i < depth; ++i)
    step.indexed[i] = {inputs[0].shape[first_axis + i], strides[first_axis + i]};
  return step;
}

class Gathering : public Operation {
 public:
  Traits traits() const override {
    return {.kind = "gather", .only_moves = true, .gathers = true, .may_fail = true};
  }
};

class Gather final : public Gathering, public RowMover {
 public:
  explicit Gather(int64_t axis) : axis_(axis) {}

  Traits traits() const override {
    Traits traits = Gathering::traits();
    traits.gathers_on_first_axis = axis_ == 0;
    traits.row_mover = this;
    return traits;
  }

  bool KeepsRows(const Operands& inputs) const override {
    const bool picks_rows = *ResolveAxis(axis_, inputs[0].rank()) == 0;
    return inputs[0].has_rows != picks_rows && inputs[1].has_rows == picks_rows;
  }

  absl::StatusOr<Types> Infer(const Operands& inputs) const override {
    FENC_ASSIGN_OR_RETURN(const int axis, ResolveAxis(axis_, inputs[0].rank()));
    FENC_RETURN_IF_ERROR(CheckIndexType(inputs[1]));
    Shape shape = inputs[0].shape;
    shape.insert(shape.erase(shape.begin() + axis), inputs[1].shape.begin(), inputs[1].shape.end());
    return Types{{inputs[0].dtype, shape}};
  }

  bool MovesWithinRows(const Operands& inputs) const override {
    return inputs[1].data && *ResolveAxis(axis_, inputs[0].rank()) != 0;
  }

  Lowering Lower(const Operands& inputs, const Types& /*outputs*/) const override {
    const int axis = *ResolveAxis(axis_, inputs[0].rank());
    const Sizes sizes = inputs[0].shape;
    const int64_t outer = Product(sizes.first(axis));
    const int64_t picks = Product(inputs[1].shape);
    const int64_t inner = Product(sizes.subspan(axis + 1));
    const MapAxis in_data[] = {{outer, sizes[axis] * inner}, {picks, 0}, {inner, 1}};
    const MapAxis in_indices[] = {{outer, 0}, {picks, 1}, {inner, 0}};
    return {{StepFor(inputs, in_data, in_indices, axis)}};
  }

 private:
  int64_t axis_;
};

// Each element of the output has an index of its own, and its other coordinates are the data's.
class GatherElements final : public Gathering {
 public:
  explicit GatherElements(int64_t axis) : axis_(axis) {}

  bool KeepsRows(const Operands& inputs) const override {
    return inputs[1].has_rows && inputs[0].has_rows == (*ResolveAxis(axis_, inputs[0].rank()) != 0);
  }

  absl::StatusOr<Types> Infer(const Operands& inputs) const override {
    const Operand& data = inputs[0];
    const Operand& indices = inputs[1];
    FENC_ASSIGN_OR_RETURN(const int axis, ResolveAxis(axis_, data.rank()));
    FENC_RETURN_IF_ERROR(CheckIndexType(indices));
    if (data.rank() > kMaxStepAxes)
      return Unsupported("rank ", data.rank(), " is past ", kMaxStepAxes);
    bool fits = indices.rank() == data.rank();
    for (int i = 0; fits && i < data.rank(); ++i)
      fits = i == axis || data.shape[i] == kFreeDim || indices.shape[i] <= data.shape[i];
    if (!fits)
      return Invalid("its indices, ", ToString(indices), ", do not fit in ", ToString(data));
    return Types{{data.dtype, indices.shape}};
  }

  Lowering Lower(const Operands& inputs, const Types& outputs) const override {
    const int axis = *ResolveAxis(axis_, inputs[0].rank());
    const Shape strides = DenseStrides(inputs[0].shape);
    std::vector<MapAxis> in_data(strides.size());
    for (int i = 0; i < std::ssize(strides); ++i)
      in_data[i] = {outputs[0].shape[i], i == axis ? 0 : strides[i]};
    return {{StepFor(inputs, in_data, {{MapAxis{Product(outputs[0].shape), 1}}}, axis)}};
  }

 private:
  int64_t axis_;
};

// The last axis of the indices has coordinates for the data's first axes after the batch's.
class GatherNd final : public Gathering {
 public:
  explicit GatherNd(int64_t batch_axes) : batch_axes_(batch_axes) {}

  bool KeepsRows(const Operands& inputs) const override {
    return inputs[1].has_rows && inputs[1].rank() > 1 && inputs[0].has_rows == (batch_axes_ > 0);
  }

  absl::StatusOr<Types> Infer(const Operands& inputs) const override {
    const Operand& data = inputs[0];
    const Operand& indices = inputs[1];
    FENC_RETURN_IF_ERROR(CheckIndexType(indices));
    if (batch_axes_ < 0 || batch_axes_ >= std::min(data.rank(), indices.rank()))
      return Invalid("batch_dims is ", batch_axes_, "; it must be below the ranks of both inputs");
    const int64_t depth = indices.shape.back();
    if (depth == kFreeDim) return InferLoosely(inputs);
    const bool same_batch =
        std::ranges::equal(Sizes(data.shape).first(batch_axes_),
                           Sizes(indices.shape).first(batch_axes_), std::not_fn(Differ));
    if (!same_batch || depth < 1 ||
        depth > std::min<int64_t>(data.rank() - batch_axes_, kMaxStepAxes))
      return Invalid("its indices, ", ToString(indices), ", do not fit in ", ToString(data));
    Shape shape(indices.shape.begin(), indices.shape.end() - 1);
    shape.insert(shape.end(), data.shape.begin() + batch_axes_ + depth, data.shape.end());
    return Types{{data.dtype, shape}};
  }

  Lowering Lower(const Operands& inputs, const Types& /*outputs*/) const override {
    const Sizes data = inputs[0].shape;
    const Sizes indices = Sizes(inputs[1].shape).first(inputs[1].rank() - 1);
    const int64_t depth = inputs[1].shape.back();
    const int64_t batch = Product(data.first(batch_axes_));
    const int64_t picks = Product(indices.subspan(batch_axes_));
    const int64_t inner = Product(data.subspan(batch_axes_ + depth));
    const MapAxis in_data[] = {{batch, Product(data.subspan(batch_axes_))}, {picks, 0}, {inner, 1}};
    const MapAxis in_indices[] = {{batch * picks, depth}, {inner, 0}};
    return {{StepFor(inputs, in_data, in_indices, static_cast<int>(batch_axes_),
                     static_cast<int>(depth))}};
  }

 private:
  int64_t batch_axes_;
};

template <typename Picking>
absl::StatusOr<OperationPtr> ParseWithAxis(ParseContext& context) {
  return std::make_shared<Picking>(context.attributes.Int("axis").value_or(0));
}

absl::StatusOr<OperationPtr> ParseGatherNd(ParseContext& context) {
  return std::make_shared<GatherNd>(context.attributes.Int("batch_dims").value_or(0));
}

// The indices count as a list whatever their shape, and a list of features gives one row.
absl::StatusOr<Values> ExpandArrayFeatureExtractor(ParseContext& context) {
  FENC_ASSIGN_OR_RETURN(const int rank, KnownRank(context, context.input()));
  const ValueId picked =
      EmitGather(context, context.input(), EmitReshape(context, context.input(1), {-1}), -1);
  return Values{rank == 1 ? EmitUnsqueeze(context, picked, 0) : picked};
}

}  // namespace

ValueId EmitGather(ParseContext& context, ValueId data, ValueId indices, int64_t axis) {
  return context.Emit(std::make_shared<Gather>(axis), {data, indices});
}

std::span<const OperatorInfo> GatherOperators() {
  static constexpr OperatorInfo kOperators[] = {
      {.domain = "ai.onnx.ml",
       .op_type = "ArrayFeatureExtractor",
       .expand = ExpandArrayFeatureExtractor,
       .inputs = 2},
      {.op_type = "Gather", .parse = ParseWithAxis<Gather>, .inputs = 2},
      {.op_type = "GatherElements", .parse = ParseWithAxis<GatherElements>, .inputs = 2},
      {.op_type = "GatherND", .parse = ParseGatherNd, .inputs = 2},
  };
  return kOperators;
}

}  // namespace fenc
