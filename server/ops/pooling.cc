// MaxPool, AveragePool and their global forms.

#include <algorithm>

#include "kernels/core/status_macros.h"
#include "server/ops/image_operation.h"
#include "server/ops/registry.h"
#include "server/ops/window_attributes.h"

namespace fenc {
namespace {

absl::Status CheckType(Reducer reducer, DType type) {
  if (type == DType::kFloat16 || type == DType::kFloat32 || type == DType::kFloat64) {
    return absl::OkStatus();
  }
  if (reducer == Reducer::kMean) {
    return Invalid("its input is ", NameOf(type), "; expected FP16, FP32 or FP64");
  }
  if (type == DType::kInt8 || type == DType::kUint8) return absl::OkStatus();
  return Invalid("its input is ", NameOf(type), "; expected INT8, UINT8, FP16, FP32 or FP64");
}

// Or a request with no data at all could ask for a huge reply.
absl::Status CheckHasPixels(const ImageShape& image) {
  if (std::ranges::count(image.spatial, 0) == 0) return absl::OkStatus();
  return Invalid("its images have no pixels");
}

class Pool final : public ImageOperation<Pool> {
 public:
  Pool(WindowAttributes window, const WindowStep& step) : window_(std::move(window)), step_(step) {}

  const char* kind() const override { return "window"; }

  absl::StatusOr<Types> Infer(const Operands& inputs) const override {
    FENC_RETURN_IF_ERROR(CheckType(step_.reducer, inputs[0].dtype));
    if (inputs[0].rank() != window_.axes() + 2) {
      return Invalid("kernel_shape needs rank ", window_.axes() + 2, ", got ", ToString(inputs[0]));
    }
    ImageShape image = Split(inputs[0].shape);
    FENC_RETURN_IF_ERROR(CheckHasPixels(image));
    for (int axis = 0; axis < window_.axes(); ++axis) {
      if (image.spatial[axis] == kFreeDim) continue;
      FENC_ASSIGN_OR_RETURN(const WindowAxis resolved, window_.Resolve(axis, image.spatial[axis]));
      image.spatial[axis] = resolved.output;
    }
    Types outputs = {{inputs[0].dtype, Join(image)}};
    if (step_.indices != WindowStep::Indices::kNone)
      outputs.push_back({DType::kInt64, Join(image)});
    return outputs;
  }

  Lowering Lower(const Operands& inputs, const Types& /*outputs*/) const override {
    const ImageShape image = Split(inputs[0].shape);
    WindowStep step = step_;
    step.type = inputs[0].dtype;
    step.images = channels_last() ? image.images : image.images * image.channels;
    step.channels = channels_last() ? image.channels : 1;
    const size_t first = step.axes.size() - window_.axes();
    for (int axis = 0; axis < window_.axes(); ++axis) {
      step.axes[first + axis] = *window_.Resolve(axis, image.spatial[axis]);
    }
    return {{step}};
  }

 private:
  WindowAttributes window_;
  WindowStep step_;
};

class GlobalPool final : public ImageOperation<GlobalPool> {
 public:
  explicit GlobalPool(Reducer reducer) : reducer_(reducer) {}

  const char* kind() const override { return "reduce"; }

  absl::StatusOr<Types> Infer(const Operands& inputs) const override {
    FENC_RETURN_IF_ERROR(CheckType(reducer_, inputs[0].dtype));
    if (inputs[0].rank() < 3) return Invalid("expected rank 3 or more, got ", ToString(inputs[0]));
    ImageShape image = Split(inputs[0].shape);
    FENC_RETURN_IF_ERROR(CheckHasPixels(image));
    image.spatial.assign(image.spatial.size(), 1);
    return Types{{inputs[0].dtype, Join(image)}};
  }

  Lowering Lower(const Operands& inputs, const Types& /*outputs*/) const override {
    const ImageShape image = Split(inputs[0].shape);
    return {{ReduceStep{.type = inputs[0].dtype,
                        .reducer = reducer_,
                        .outer = channels_last() ? image.images : image.images * image.channels,
                        .length = Product(image.spatial),
                        .inner = channels_last() ? image.channels : 1}}};
  }

 private:
  Reducer reducer_;
};

absl::StatusOr<OperationPtr> ParseMaxPool(ParseContext& context) {
  FENC_ASSIGN_OR_RETURN(WindowAttributes window, WindowAttributes::Parse(context.attributes));
  using enum WindowStep::Indices;
  const auto order = context.attributes.Flag("storage_order") ? kColumnMajor : kRowMajor;
  return std::make_shared<Pool>(
      std::move(window), WindowStep{.reducer = Reducer::kMax,
                                    .indices = context.node.outputs.size() > 1 ? order : kNone});
}

absl::StatusOr<OperationPtr> ParseAveragePool(ParseContext& context) {
  FENC_ASSIGN_OR_RETURN(WindowAttributes window, WindowAttributes::Parse(context.attributes));
  const bool count_padding = context.attributes.Flag("count_include_pad");
  return std::make_shared<Pool>(
      std::move(window), WindowStep{.reducer = Reducer::kMean, .count_padding = count_padding});
}

template <Reducer kReducer>
absl::StatusOr<OperationPtr> ParseGlobalPool(ParseContext& /*context*/) {
  return std::make_shared<GlobalPool>(kReducer);
}

}  // namespace

std::span<const OperatorInfo> PoolingOperators() {
  static constexpr OperatorInfo kOperators[] = {
      {.op_type = "AveragePool", .parse = ParseAveragePool, .layout = Layout::kImage},
      {.op_type = "GlobalAveragePool",
       .parse = ParseGlobalPool<Reducer::kMean>,
       .layout = Layout::kImage},
      {.op_type = "GlobalMaxPool",
       .parse = ParseGlobalPool<Reducer::kMax>,
       .layout = Layout::kImage},
      {.op_type = "MaxPool", .parse = ParseMaxPool, .layout = Layout::kImage, .most_outputs = 2},
  };
  return kOperators;
}

}  // namespace fenc
