// Conv and ConvTranspose.

#include <algorithm>

#include "engine/ops/filter_builder.h"
#include "engine/ops/image_operation.h"
#include "engine/ops/window_attributes.h"

namespace fenc {
namespace {

// From this many channels a group, on both sides, a convolution is a matrix product worth cuDNN.
constexpr int64_t kMinWideChannels = 16;
constexpr int64_t kMinCudnnWorkspaceBytes = 1 << 20;

struct ConvolutionAttributes {
  WindowAttributes window;
  bool transposed = false;
  bool has_kernel_shape = false;
  int64_t groups = 1;
  std::vector<int64_t> output_padding;
  std::vector<int64_t> output_shape;  // Or empty.
};

// The images and the weights are both channels-last.
class Convolution final : public Operation, public CudnnCapable {
 public:
  explicit Convolution(ConvolutionAttributes attributes, bool by_cudnn = false)
      : given_(std::move(attributes)), by_cudnn_(by_cudnn) {}

  Traits traits() const override {
    return {.kind = "convolve",
            .library = by_cudnn_ ? "cuDNN" : nullptr,
            .channels_last = true,
            .cudnn_capable = this};
  }

  bool KeepsRows(const Operands& inputs) const override { return OnlyFirstHasRows(inputs); }

  absl::StatusOr<Types> Infer(const Operands& inputs) const override {
    const Operand& images = inputs[0];
    FENC_ASSIGN_OR_RETURN(const int64_t channels, OutputChannels(inputs));
    FENC_RETURN_IF_ERROR(CheckHasPixels(std::span(images.shape).subspan(1, axes())));
    TensorType output{images.dtype, images.shape};
    output.shape.back() = channels;
    for (int axis = 0; axis < axes(); ++axis) {
      const int64_t kernel = inputs[1].shape[axis + 1];
      if (given_.has_kernel_shape && Differ(kernel, given_.window.axes[axis].kernel))
        return Invalid("kernel_shape does not match its weights");
      output.shape[axis + 1] = kFreeDim;
      if (kernel == kFreeDim || images.shape[axis + 1] == kFreeDim) continue;
      FENC_ASSIGN_OR_RETURN(const WindowAxis resolved, Resolve(inputs, axis));
      output.shape[axis + 1] = resolved.output;
    }
    FENC_RETURN_IF_ERROR(CheckFilterSizes(images, output));
    return Types{output};
  }

  Lowering Lower(const Operands& inputs, const Types& outputs) const override {
    ConvolveStep step{.type = inputs[0].dtype,
                      .transposed = given_.transposed,
                      .has_bias = inputs.size() > 2,
                      .by_cudnn = by_cudnn_,
                      .images = inputs[0].shape[0],
                      .groups = given_.groups,
                      .group_inputs = inputs[0].shape.back() / given_.groups,
                      .group_outputs = outputs[0].shape.back() / given_.groups};
    for (int axis = 0; axis < axes(); ++axis) step.axes[3 - axes() + axis] = *Resolve(inputs, axis);
    step.workspace_bytes = step.ArrangedWeightBytes();
    if (by_cudnn_) {
      // Enough for cuDNN to copy every tensor into another layout.
      step.workspace_bytes +=
          kMinCudnnWorkspaceBytes + *ByteSize(inputs[0]) + *ByteSize(outputs[0]);
    }
    return {{.step = step, .workspace_bytes = step.workspace_bytes}};
  }

  OperationPtr ThroughCudnn(const Operands& inputs) const override {
    const Shape& weights = inputs[1].shape;
    if (std::min(weights.front() / given_.groups, weights.back()) < kMinWideChannels)
      return nullptr;
    if (axes() > 2 || !given_.output_shape.empty() || inputs[0].dtype == DataType::kFp64)
      return nullptr;
    // cuDNN pads both ends alike, and that must hold whatever size a request's images have.
    for (int i = 0; i < axes(); ++i) {
      const WindowAxis& axis = given_.window.axes[i];
      const bool odd_extent = (weights[i + 1] - 1) * axis.dilation % 2 == 0;
      if (given_.window.pads_to_same() ? axis.stride > 1 || !odd_extent
                                       : axis.pad_begin != axis.pad_end)
        return nullptr;
      if (weights[i + 1] == kFreeDim || given_.output_padding[i] >= axis.stride ||
          (given_.transposed && axis.dilation > 1))
        return nullptr;
    }
    return std::make_shared<Convolution>(given_, /*by_cudnn=*/true);
  }

 private:
  int axes() const { return static_cast<int>(given_.window.axes.size()); }

  absl::StatusOr<int64_t> OutputChannels(const Operands& inputs) const {
    const Shape& weights = inputs[1].shape;
    if (std::ranges::count(weights, 0) > 0) return Invalid("its weights are empty");
    FENC_RETURN_IF_ERROR(CheckFilterSizes(inputs[1], inputs[1]));
    const int64_t whole = weights.front();
    const int64_t grouped = weights.back() == kFreeDim ? kFreeDim : weights.back() * given_.groups;
    if (whole != kFreeDim && whole % given_.groups != 0) {
      return Invalid("group, ", given_.groups, ", does not divide its weights' ", whole,
                     " channels");
    }
    const auto [from, to] =
        given_.transposed ? std::pair{whole, grouped} : std::pair{grouped, whole};
    if (Differ(from, inputs[0].shape.back())) {
      return Invalid("its weights are for ", from, " input channels, but its input has ",
                     inputs[0].shape.back());
    }
    if (inputs.size() > 2 && (inputs[2].rank() != 1 || Differ(inputs[2].shape[0], to)))
      return Invalid("its bias is ", ToString(inputs[2]), ", but it has ", to, " output channels");
    return to;
  }

  absl::StatusOr<WindowAxis> Resolve(const Operands& inputs, int index) const {
    const int64_t input = inputs[0].shape[index + 1];
    const int64_t kernel = inputs[1].shape[index + 1];
    if (input > INT32_MAX) return Invalid("spatial axis ", index, " is too long");
    if (!given_.transposed) return given_.window.Resolve(index, input, kernel);

    WindowAxis axis = given_.window.axes[index];
    axis.input = input;
    axis.kernel = kernel;
    const int64_t full = (input - 1) * axis.stride + given_.output_padding[index] + axis.extent();
    axis.output = full - axis.pad_begin - axis.pad_end;
    if (!given_.output_shape.empty() || given_.window.pads_to_same()) {
      axis.output = given_.output_shape.empty() ? input * axis.stride : given_.output_shape[index];
      given_.window.SharePadding(full - axis.output, axis);
    }
    if (axis.output < 1) return Invalid("its pads leave nothing of spatial axis ", index);
    return axis;
  }

  ConvolutionAttributes given_;
  bool by_cudnn_;
};

absl::StatusOr<ConvolutionAttributes> Parse(Attributes& attributes, int axes, bool transposed) {
  ConvolutionAttributes given{.transposed = transposed,
                              .has_kernel_shape = attributes.Ints("kernel_shape").has_value(),
                              .groups = attributes.Int("group").value_or(1),
                              .output_padding = std::vector<int64_t>(axes)};
  FENC_ASSIGN_OR_RETURN(given.window, WindowAttributes::Parse(attributes, axes));
  if (given.groups < 1 || given.groups > INT32_MAX)
    return Invalid("group ", given.groups, " is out of range");
  if (!transposed) return given;
  FENC_ASSIGN_OR_RETURN(given.output_padding,
                        WindowAttributes::ReadList(attributes, "output_padding", axes, 0));
  if (const auto shape = attributes.Ints("output_shape")) {
    // Some exporters list the images and the channels too.
    const int leading = std::ssize(*shape) == axes + 2 ? 2 : 0;
    FENC_ASSIGN_OR_RETURN(const auto sizes, WindowAttributes::ReadList(attributes, "output_shape",
                                                                       axes + leading, 1));
    given.output_shape.assign(sizes.begin() + leading, sizes.end());
  }
  return given;
}

template <bool kTransposed>
absl::StatusOr<Values> ExpandConvolution(ParseContext& context) {
  const Operand images = context.OperandOf(context.input());
  const Operand weights = context.OperandOf(context.input(1));
  FENC_RETURN_IF_ERROR(CheckIsFloat(images));
  FENC_RETURN_IF_ERROR(CheckImageRank(images));
  if (weights.rank() != images.rank())
    return Invalid("its weights are ", ToString(weights), "; expected rank ", images.rank());
  for (const ValueId id : context.inputs) {
    const Operand operand = context.OperandOf(id);
    if (operand.dtype != images.dtype || operand.any_rank) {
      return Invalid("expected operands of ", NameOf(images.dtype), " with shapes, got ",
                     ToString(operand));
    }
  }
  FENC_ASSIGN_OR_RETURN(ConvolutionAttributes given,
                        Parse(context.attributes, images.rank() - 2, kTransposed));
  Values operands = context.inputs;
  for (const int i : {0, 1}) operands[i] = EmitChannelsLast(context, operands[i]);
  return Values{EmitChannelsFirst(
      context, context.Emit(std::make_shared<Convolution>(std::move(given)), operands))};
}

}  // namespace

std::span<const OperatorInfo> ConvolutionOperators() {
  static constexpr OperatorInfo kOperators[] = {
      {.op_type = "Conv",
       .expand = ExpandConvolution<false>,
       .layout = Layout::kImage,
       .inputs = 2,
       .optional_inputs = 1},
      {.op_type = "ConvTranspose",
       .expand = ExpandConvolution<true>,
       .layout = Layout::kImage,
       .inputs = 2,
       .optional_inputs = 1},
  };
  return kOperators;
}

}  // namespace fenc
