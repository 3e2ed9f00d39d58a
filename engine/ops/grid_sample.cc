// GridSample, in ONNX's domain and in Microsoft's.

#include "engine/ops/filter_builder.h"
#include "engine/ops/image_operation.h"
#include "engine/ops/primitives.h"

namespace fenc {
namespace {

// The images are channels-last.
class GridSample final : public Operation {
 public:
  explicit GridSample(const SampleStep& step) : step_(step) {}

  Traits traits() const override {
    return {.kind = "sample", .channels_last = true, .needs_exact_inputs = step_.taps == 1};
  }

  bool KeepsRows(const Operands& inputs) const override {
    return std::ranges::all_of(inputs, &Operand::has_rows);
  }

  absl::StatusOr<Types> Infer(const Operands& inputs) const override {
    const Operand& images = inputs[0];
    const Operand& grid = inputs[1];
    if (Differ(grid.shape[0], images.shape[0]))
      return Invalid("its grid is for ", grid.shape[0], " images, but it has ", images.shape[0]);
    if (Differ(grid.shape.back(), step_.axes)) {
      return Invalid("its grid has ", grid.shape.back(), " coordinates a point; expected ",
                     step_.axes);
    }
    FENC_RETURN_IF_ERROR(CheckHasPixels(std::span(images.shape).subspan(1, step_.axes)));
    TensorType output{images.dtype, grid.shape};
    output.shape.front() = std::max(grid.shape[0], images.shape[0]);
    output.shape.back() = images.shape.back();
    FENC_RETURN_IF_ERROR(CheckFilterSizes(images, grid));
    FENC_RETURN_IF_ERROR(CheckFilterSizes(images, output));
    return Types{output};
  }

  Lowering Lower(const Operands& inputs, const Types& outputs) const override {
    const Shape& shape = inputs[0].shape;
    SampleStep step = step_;
    step.type = inputs[0].dtype;
    step.grid_type = inputs[1].dtype;
    step.images = static_cast<int32_t>(shape.front());
    step.channels = static_cast<int32_t>(shape.back());
    step.output_pixels =
        static_cast<int32_t>(Product(std::span(outputs[0].shape).subspan(1, step.axes)));
    for (int axis = 0; axis < step.axes; ++axis)
      step.sizes[axis] = static_cast<int32_t>(shape[axis + 1]);
    return {{step}};
  }

 private:
  SampleStep step_;
};

absl::StatusOr<Values> ExpandGridSample(ParseContext& context) {
  const Operand images = context.OperandOf(context.input());
  const Operand grid = context.OperandOf(context.input(1));
  FENC_RETURN_IF_ERROR(CheckImageRank(images));
  if (grid.rank() != images.rank() || !IsFloat(grid.dtype))
    return Invalid("its grid is ", ToString(grid), "; expected floats of rank ", images.rank());

  constexpr int kTapsOfMode[] = {2, 2, 1, 4, 4};
  Attributes& attributes = context.attributes;
  const SampleStep step{.padding = static_cast<SampleStep::Padding>(
                            attributes.Choice("padding_mode", {"zeros", "border", "reflection"})),
                        .align_corners = attributes.Flag("align_corners"),
                        .taps = kTapsOfMode[attributes.Choice(
                            "mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})],
                        .axes = images.rank() - 2};
  // As the standard says, integers are sampled as floats and then cast back.
  const DataType real = SizeOf(images.dtype) <= 2 || images.dtype == DataType::kFp32
                            ? DataType::kFp32
                            : DataType::kFp64;
  const ValueId source = EmitCast(context, EmitChannelsLast(context, context.input()),
                                  IsFloat(images.dtype) ? images.dtype : real);
  const ValueId points =
      EmitCast(context, context.input(1), grid.dtype == images.dtype ? grid.dtype : real);
  const ValueId sampled = context.Emit(std::make_shared<GridSample>(step), {source, points});
  return Values{EmitChannelsFirst(context, EmitCast(context, sampled, images.dtype))};
}

}  // namespace

std::span<const OperatorInfo> GridSampleOperators() {
  static constexpr OperatorInfo kOperators[] = {
      {"ai.onnx", "GridSample", nullptr, ExpandGridSample, Layout::kImage, 2},
      {"com.microsoft", "GridSample", nullptr, ExpandGridSample, Layout::kImage, 2},
  };
  return kOperators;
}

}  // namespace fenc
