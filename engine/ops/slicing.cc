// Slice and Split. Each output is a strided read of the input.

#include <algorithm>
#include <numeric>

#include "base/checked.h"
#include "base/status.h"
#include "engine/ops/filter_builder.h"
#include "engine/ops/primitives.h"
#include "engine/ops/resample_builder.h"

namespace fenc {
namespace {

// What is taken along one axis.
struct Range {
  int axis = 0;
  int64_t first = 0;
  int64_t count = kFreeDim;
  int64_t step = 1;
};

class Slicing : public Operation, public Composable, public RowMover {
 public:
  Traits traits() const override {
    return {.only_moves = true, .composable = this, .row_mover = this};
  }

  bool IsParameter(size_t operand) const override { return operand > 0; }

  absl::StatusOr<Types> Infer(const Operands& inputs) const override {
    if (inputs[0].rank() > kMaxStepAxes)
      return Unsupported("rank ", inputs[0].rank(), " is past ", kMaxStepAxes);
    FENC_ASSIGN_OR_RETURN(const std::vector<Range> ranges, RangesOf(inputs));
    TensorType output{inputs[0].dtype, inputs[0].shape};
    for (const Range& range : ranges) output.shape[range.axis] = range.count;
    return Types{output};
  }

  absl::StatusOr<Types> InferLoosely(const Operands& inputs) const override {
    return KeepingOnlyRank(inputs[0]);
  }

  Link LinkOf(const Operands& /*inputs*/) const override { return {Link::kMoves}; }

  bool KeepsRows(const Operands& inputs) const override {
    return OnlyFirstHasRows(inputs) && MovesWithinRows(inputs);
  }

  bool Compose(FilterBuilder& builder, const Operands& inputs,
               const TensorType& /*output*/) const override {
    const std::vector<Range> ranges = *RangesOf(inputs);
    return std::ranges::all_of(ranges, [&](const Range& range) {
      return builder.Slice(range.axis, range.first, range.count, range.step);
    });
  }

  bool Reframe(ResampleBuilder& builder, const Operands& inputs,
               const TensorType& /*output*/) const override {
    const std::vector<Range> ranges = *RangesOf(inputs);
    return std::ranges::all_of(ranges, [&](const Range& range) {
      if (range.step == 1) return builder.Window(range.axis, range.first, range.count);
      return range.step == -1 && range.count == inputs[0].shape[range.axis] &&
             builder.Reverse(range.axis);
    });
  }

  bool MovesWithinRows(const Operands& inputs) const override {
    return std::ranges::count(*RangesOf(inputs), 0, &Range::axis) == 0;
  }

  Lowering Lower(const Operands& inputs, const Types& outputs) const override {
    const Shape strides = DenseStrides(inputs[0].shape);
    std::vector<MapAxis> axes(strides.size());
    for (size_t i = 0; i < axes.size(); ++i) axes[i] = {outputs[0].shape[i], strides[i]};
    int64_t offset = 0;
    const std::vector<Range> ranges = *RangesOf(inputs);
    for (const Range& range : ranges) {
      offset += range.first * strides[range.axis];
      if (range.count > 1) axes[range.axis].stride *= range.step;
    }
    MapStep step = MapStep::Of(SizeOf(inputs[0].dtype), axes);
    step.offset = offset;
    return {{step}};
  }

 private:
  virtual absl::StatusOr<std::vector<Range>> RangesOf(const Operands& inputs) const = 0;
};

class Slice final : public Slicing {
 public:
  // A crop whose place is computed still leaves the other axes as they are.
  absl::StatusOr<Types> InferLoosely(const Operands& inputs) const override {
    if (inputs[0].any_rank || !inputs[3].data) return KeepingOnlyRank(inputs[0]);
    FENC_ASSIGN_OR_RETURN(const std::vector<int> axes,
                          ListAxes(inputs[3].Integers(), inputs[0].rank()));
    TensorType output{inputs[0].dtype, inputs[0].shape};
    for (const int axis : axes) output.shape[axis] = kFreeDim;
    return Types{output};
  }

  bool KeepsRowsLoosely(const Operands& inputs) const override {
    return OnlyFirstHasRows(inputs) && inputs[3].data &&
           !ResolveAxes(inputs[3].Integers(), inputs[0].rank())->front();
  }

 private:
  absl::StatusOr<std::vector<Range>> RangesOf(const Operands& inputs) const override {
    if (!inputs[1].present || !inputs[2].present) return Invalid("it needs starts and ends");
    const std::vector<int64_t> starts = inputs[1].Integers();
    const std::vector<int64_t> ends = inputs[2].Integers();
    std::vector<int64_t> axes(starts.size());
    std::iota(axes.begin(), axes.end(), 0);
    if (inputs[3].present) axes = inputs[3].Integers();
    const auto steps =
        inputs[4].present ? inputs[4].Integers() : std::vector<int64_t>(starts.size(), 1);
    if (ends.size() != starts.size() || axes.size() != starts.size() ||
        steps.size() != starts.size()) {
      return Invalid("starts, ends, axes and steps differ in length");
    }
    FENC_RETURN_IF_ERROR(ResolveAxes(axes, inputs[0].rank()).status());
    std::vector<Range> ranges;
    for (size_t i = 0; i < starts.size(); ++i) {
      if (steps[i] == 0) return Invalid("a step is 0");
      if (starts[i] == 0 && steps[i] == 1 && ends[i] == INT64_MAX) continue;  // The whole axis.
      Range& range = ranges.emplace_back(Range{*ResolveAxis(axes[i], inputs[0].rank())});
      range.step = std::max(steps[i], -INT64_MAX);
      const int64_t size = inputs[0].shape[range.axis];
      if (size == kFreeDim) continue;
      const int64_t back = range.step < 0 ? 1 : 0;
      const auto place = [&](int64_t given, int64_t least) {
        return std::min(std::max(given < 0 ? given + size : given, least), size - back);
      };
      range.first = place(starts[i], 0);
      const int64_t distance = (place(ends[i], -back) - range.first) * (1 - 2 * back);
      range.count = CeilDiv(std::max<int64_t>(distance, 0), std::abs(range.step));
    }
    return ranges;
  }
};

// Where each part of a Split starts, and then where the last one ends.
using Bounds = std::vector<int64_t>;

// Empty if a size is negative or their sum overflows.
std::shared_ptr<const Bounds> BoundsOf(const Operand& sizes) {
  Bounds bounds = {0};
  for (const int64_t size : sizes.Integers()) {
    const std::optional<int64_t> end = (Checked(bounds.back()) + size).value();
    if (size < 0 || !end) return std::make_shared<Bounds>();
    bounds.push_back(*end);
  }
  return std::make_shared<Bounds>(std::move(bounds));
}

class SplitPart final : public Slicing {
 public:
  // `bounds`, if given, are those of operand 1, which is a constant.
  SplitPart(int64_t axis, int64_t part, int64_t parts, std::shared_ptr<const Bounds> bounds)
      : axis_(axis), part_(part), parts_(parts), bounds_(std::move(bounds)) {}

 private:
  absl::StatusOr<std::vector<Range>> RangesOf(const Operands& inputs) const override {
    FENC_ASSIGN_OR_RETURN(const int axis, ResolveAxis(axis_, inputs[0].rank()));
    const int64_t size = inputs[0].shape[axis];
    if (!inputs[1].present) {
      if (size == kFreeDim) return std::vector{Range{axis}};
      const int64_t each = CeilDiv(size, parts_);
      const int64_t first = std::min(each * part_, size);
      return std::vector{Range{axis, first, std::min(each, size - first)}};
    }
    const std::shared_ptr<const Bounds> bounds = bounds_ ? bounds_ : BoundsOf(inputs[1]);
    if (std::ssize(*bounds) != parts_ + 1 || (size != kFreeDim && bounds->back() != size)) {
      return Invalid("split must be ", parts_, " sizes that add up to axis ", axis, " of ",
                     ToString(inputs[0]));
    }
    return std::vector{Range{axis, (*bounds)[part_], (*bounds)[part_ + 1] - (*bounds)[part_]}};
  }

  int64_t axis_;
  int64_t part_;
  int64_t parts_;
  std::shared_ptr<const Bounds> bounds_;
};

absl::StatusOr<Values> ExpandSlice(ParseContext& context) {
  return Values{context.Emit(
      std::make_shared<Slice>(),
      {context.input(), context.InputOrInts(1, "starts"), context.InputOrInts(2, "ends"),
       context.InputOrInts(3, "axes"), context.input(4)})};
}

absl::StatusOr<Values> ExpandSplit(ParseContext& context) {
  const int64_t axis = context.attributes.Int("axis").value_or(0);
  const int64_t parts = std::ssize(context.node.outputs);
  if (context.attributes.Int("num_outputs").value_or(parts) != parts) {
    return Invalid("num_outputs is not the number of its outputs, ", parts);
  }
  const Values operands = {context.input(), context.InputOrInts(1, "split")};
  // Summed once for all the parts, of which there may be thousands.
  const Operand sizes = context.OperandOf(operands[1]);
  const std::shared_ptr<const Bounds> bounds = sizes.data ? BoundsOf(sizes) : nullptr;
  Values outputs(parts);
  for (int64_t part = 0; part < parts; ++part) {
    outputs[part] = context.Emit(std::make_shared<SplitPart>(axis, part, parts, bounds), operands);
  }
  return outputs;
}

}  // namespace

ValueId EmitReverse(ParseContext& context, ValueId input, int64_t axis) {
  const auto list = [&](int64_t number) { return context.Constant(Literal::List({number})); };
  return context.Emit(std::make_shared<Slice>(),
                      {input, list(-1), list(INT64_MIN), list(axis), list(-1)});
}

std::span<const OperatorInfo> SlicingOperators() {
  static constexpr OperatorInfo kOperators[] = {
      {.op_type = "Slice", .expand = ExpandSlice, .layout = Layout::kAny, .optional_inputs = 4},
      {.op_type = "Split",
       .expand = ExpandSplit,
       .layout = Layout::kAny,
       .optional_inputs = 1,
       .max_outputs = OperatorInfo::kAny},
  };
  return kOperators;
}

}  // namespace fenc
