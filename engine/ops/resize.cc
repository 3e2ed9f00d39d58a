// Resize: its attributes, and the sizes that its parameters ask for.

#include <algorithm>
#include <cmath>

#include "engine/ops/image_operation.h"
#include "engine/ops/resample_builder.h"
#include "engine/ops/resize_axis.h"

namespace fenc {
namespace {

enum class Aspect : uint8_t { kStretch, kNotLarger, kNotSmaller };
enum Input : uint8_t { kImage, kRoi, kScales, kSizes };

bool IsGiven(const Operand& operand) { return operand.present && Product(operand.shape) != 0; }

class Resize final : public ComposedOperation {
 public:
  Resize(const ResizeMethod& method, std::vector<int> axes, Aspect aspect, float extrapolation,
         const ImageSettings& settings)
      : method_(method),
        axes_(std::move(axes)),
        aspect_(aspect),
        extrapolation_(extrapolation),
        as_opencv_(settings.resizes_as_opencv.value_or(false)),
        as_pillow_13_(settings.resizes_as_pillow_13.value_or(false)) {}

  Traits traits() const override { return {.kind = "window", .composable = this}; }

  Link LinkOf(const Operands& /*inputs*/) const override { return {Link::kFilters}; }

  bool KeepsRows(const Operands& inputs) const override {
    if (!inputs[kImage].has_rows || inputs[kRoi].has_rows || inputs[kScales].has_rows) return false;
    if (inputs[kSizes].has_rows && axes_[0] != 0) return false;
    // To keep the aspect, the number of rows would have a say in the scale.
    if (aspect_ != Aspect::kStretch && std::ranges::count(axes_, 0) > 0) return false;
    return std::ranges::none_of(
        *Resolve(inputs), [](const ResizeAxis& axis) { return axis.axis == 0 && axis.changes(); });
  }

  bool KeepsRowsLoosely(const Operands& inputs) const override {
    if (std::ranges::count(axes_, 0) == 0) return OnlyFirstHasRows(inputs);
    return inputs[kImage].has_rows && inputs[kSizes].has_rows && axes_[0] == 0 &&
           aspect_ == Aspect::kStretch && !inputs[kRoi].present;
  }

  absl::StatusOr<Types> InferLoosely(const Operands& inputs) const override {
    TensorType output{inputs[kImage].dtype, inputs[kImage].shape};
    // PyTorch joins the new height and width to the rest of the image's shape.
    const std::optional<HostBuffer>& sizes = inputs[kSizes].partial_data;
    const bool readable =
        sizes && aspect_ == Aspect::kStretch && Product(inputs[kSizes].shape) == std::ssize(axes_);
    for (size_t i = 0; i < axes_.size(); ++i)
      output.shape[axes_[i]] = readable ? std::max(sizes->data<int64_t>()[i], kFreeDim) : kFreeDim;
    return Types{output};
  }

  absl::StatusOr<Types> Infer(const Operands& inputs) const override {
    FENC_ASSIGN_OR_RETURN(const std::vector<ResizeAxis> axes, Resolve(inputs));
    TensorType output{inputs[kImage].dtype, inputs[kImage].shape};
    for (const ResizeAxis& axis : axes) {
      output.shape[axis.axis] = axis.output;
      FENC_RETURN_IF_ERROR(CheckHasPixels(axis, output.rank()));
      if (axis.input == kFreeDim || axis.output == kFreeDim || !axis.changes()) continue;
      if (axis.input == 0) continue;
      FENC_RETURN_IF_ERROR(CheckTaps(axis.axis, axis.output, axis.MaxTaps(method_)));
    }
    FENC_RETURN_IF_ERROR(CheckFilterSizes(inputs[kImage], output));
    return Types{output};
  }

  bool Compose(FilterBuilder& builder, const Operands& inputs,
               const TensorType& output) const override {
    const Word fill = ConvertedWord(extrapolation_, output.dtype);
    const std::vector<ResizeAxis> axes = *Resolve(inputs);
    if (RoundingOf(inputs[kImage], axes)) return false;
    std::vector<Windows> windows;
    for (const ResizeAxis& axis : axes) {
      if (!axis.changes()) continue;
      if (method_.mode != ResizeMethod::Mode::kNearest) {
        windows.push_back(axis.Interpolate(method_));
      } else if (!builder.Select(axis.axis, axis.Nearest(method_), fill)) {
        return false;
      }
    }
    return windows.empty() || builder.Filter(Reducer::kWeighted, std::move(windows), fill);
  }

  bool Reframe(ResampleBuilder& builder, const Operands& inputs,
               const TensorType& /*output*/) const override {
    const Operand& image = inputs[kImage];
    const std::vector<ResizeAxis> axes = *Resolve(inputs);
    std::optional<ResampleRounding> rounding = RoundingOf(image, axes);
    if (image.dtype == DataType::kFp32 && FitsFixedPoint()) rounding = ResampleRounding::kNone;
    if (as_pillow_13_) builder.OrderPassesAsPillow13();
    return rounding && builder.Resize(image.shape, axes, method_, *rounding);
  }

  Lowering Lower(const Operands& inputs, const Types& outputs) const override {
    if (!RoundingOf(inputs[kImage], *Resolve(inputs)))
      return ComposedOperation::Lower(inputs, outputs);
    ResampleBuilder builder(inputs[kImage].shape);
    Reframe(builder, inputs, outputs[0]);
    return {*builder.Finish()};
  }

 private:
  // Whether every output has taps, whose weights are too small for a sum to overflow. The other
  // transforms may place a pixel so far out that only a negative lobe is left of its filter.
  bool FitsFixedPoint() const {
    using enum ResizeMethod::Transform;
    const bool is_usual_cubic = method_.mode == ResizeMethod::Mode::kCubic &&
                                method_.cubic_coefficient >= -1 && method_.cubic_coefficient <= 0;
    return (method_.mode == ResizeMethod::Mode::kLinear || is_usual_cubic) &&
           (method_.transform == kHalfPixel || method_.transform == kPytorchHalfPixel);
  }

  // For a UINT8 picture that is resized in fixed point, whether or not it is fused. Antialiasing
  // then equals Pillow's, as it does in ONNX Runtime.
  std::optional<ResampleRounding> RoundingOf(const Operand& image,
                                             std::span<const ResizeAxis> axes) const {
    if (image.dtype != DataType::kUint8 || !FitsFixedPoint() || !RowAxisOf(image.shape, axes))
      return std::nullopt;
    if (method_.antialias) return ResampleRounding::kPillow;
    const bool as_opencv = as_opencv_ && method_.mode == ResizeMethod::Mode::kLinear &&
                           method_.transform == ResizeMethod::Transform::kHalfPixel;
    return as_opencv ? std::optional(ResampleRounding::kOpenCv) : std::nullopt;
  }

  // A batch may have no images, but an image must have pixels, before and after. The first axis is
  // the batch unless `axes` picks it out of three or fewer, as the height of a lone image.
  absl::Status CheckHasPixels(const ResizeAxis& axis, int rank) const {
    const bool is_batch = axis.axis == 0 && (rank > 3 || std::ssize(axes_) == rank);
    if (axis.input == 0 && (!is_batch || axis.output != 0))
      return Invalid("axis ", axis.axis, " is empty, so there are no pixels to resize");
    if (axis.input > 0 && axis.output == 0) {
      return Invalid("axis ", axis.axis, ", of size ", axis.input,
                     ", would be resized to 0, which leaves no pixels; send a larger image");
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<double>> Read(const Operand& operand, const char* name,
                                           size_t per_axis) const {
    std::vector<double> values = operand.Reals();
    if (values.size() != per_axis * axes_.size()) {
      return Invalid(name, " has ", values.size(), " values; expected ", per_axis * axes_.size());
    }
    for (const double value : values) {
      if (!(std::abs(value) <= INT32_MAX))
        return Invalid(name, " holds ", value, ", which is out of range");
    }
    return values;
  }

  absl::StatusOr<std::vector<ResizeAxis>> Resolve(const Operands& inputs) const {
    if (IsGiven(inputs[kScales]) == IsGiven(inputs[kSizes]))
      return Invalid("it needs either scales or sizes");
    std::vector<ResizeAxis> axes;
    axes.reserve(axes_.size());
    for (const int axis : axes_) axes.push_back({axis, inputs[kImage].shape[axis], kFreeDim});
    FENC_RETURN_IF_ERROR(IsGiven(inputs[kScales]) ? ApplyScales(inputs[kScales], axes)
                                                  : ApplySizes(inputs[kSizes], axes));
    if (method_.transform != ResizeMethod::Transform::kCrop) return axes;
    if (!IsGiven(inputs[kRoi])) return Invalid("tf_crop_and_resize needs roi");
    FENC_ASSIGN_OR_RETURN(const std::vector<double> roi, Read(inputs[kRoi], "roi", 2));
    for (size_t i = 0; i < axes.size(); ++i)
      std::tie(axes[i].roi_start, axes[i].roi_end) = std::pair{roi[i], roi[axes.size() + i]};
    return axes;
  }

  absl::Status ApplyScales(const Operand& given, std::vector<ResizeAxis>& axes) const {
    FENC_ASSIGN_OR_RETURN(const std::vector<double> scales, Read(given, "scales", 1));
    for (size_t i = 0; i < axes.size(); ++i) {
      if (scales[i] <= 0) return Invalid("scales holds ", scales[i], "; each must be above 0");
      ResizeAxis& axis = axes[i];
      if (axis.input == kFreeDim) continue;
      axis.from_scale = true;
      axis.length = static_cast<double>(axis.input) * scales[i];
      const float floored = std::min(std::floor(static_cast<float>(axis.length)), 0x1p40F);
      axis.output = scales[i] == 1 ? axis.input : static_cast<int64_t>(floored);
    }
    return absl::OkStatus();
  }

  absl::Status ApplySizes(const Operand& given, std::vector<ResizeAxis>& axes) const {
    FENC_ASSIGN_OR_RETURN(const std::vector<double> sizes, Read(given, "sizes", 1));
    if (std::ranges::min(sizes) < 0) return Invalid("sizes holds ", std::ranges::min(sizes));
    size_t decider = 0;
    const auto input = [&](size_t i) { return static_cast<double>(axes[i].input); };
    for (size_t i = 0; aspect_ != Aspect::kStretch && i < axes.size(); ++i) {
      if (axes[i].input == kFreeDim) return absl::OkStatus();
      if (axes[i].input == 0)
        return Invalid("axis ", axes[i].axis, " is empty, and has no aspect ratio");
      if ((sizes[i] / input(i) < sizes[decider] / input(decider)) ==
          (aspect_ == Aspect::kNotLarger))
        decider = i;
    }
    for (size_t i = 0; i < axes.size(); ++i) {
      axes[i].length =
          aspect_ == Aspect::kStretch ? sizes[i] : input(i) * sizes[decider] / input(decider);
      axes[i].output = static_cast<int64_t>(std::min(std::round(axes[i].length), 0x1p40));
    }
    return absl::OkStatus();
  }

  ResizeMethod method_;
  std::vector<int> axes_;
  Aspect aspect_;
  float extrapolation_;
  bool as_opencv_;
  bool as_pillow_13_;
};

ResizeMethod ParseMethod(Attributes& attributes) {
  return {
      static_cast<ResizeMethod::Mode>(attributes.Choice("mode", {"nearest", "linear", "cubic"})),
      static_cast<ResizeMethod::Transform>(attributes.Choice(
          "coordinate_transformation_mode",
          {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
           "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"})),
      static_cast<ResizeMethod::Rounding>(attributes.Choice(
          "nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
      attributes.Flag("antialias"),
      attributes.Flag("exclude_outside"),
      attributes.Float("cubic_coeff_a").value_or(-0.75F)};
}

absl::StatusOr<Values> ExpandResize(ParseContext& context) {
  Attributes& attributes = context.attributes;
  ResizeMethod method = ParseMethod(attributes);
  Values operands = {context.input(), context.input(kRoi), context.input(kScales),
                     context.input(kSizes)};
  if (context.node.opset < 11) {
    method.transform = ResizeMethod::Transform::kAsymmetric;
    method.rounding = ResizeMethod::Rounding::kUpIfShrinking;
    std::swap(operands[kRoi], operands[kScales]);
  }
  if (method.transform != ResizeMethod::Transform::kCrop) operands[kRoi] = kNoValue;

  const Operand image = context.OperandOf(context.input());
  const bool interpolates = method.mode != ResizeMethod::Mode::kNearest;
  if (image.dtype == DataType::kBytes ||
      (interpolates && (image.dtype == DataType::kBool || image.dtype == DataType::kUint64))) {
    return Unsupported("it does not work on ", NameOf(image.dtype));
  }
  FENC_ASSIGN_OR_RETURN(const std::vector<int> axes,
                        ListAxes(attributes.Ints("axes"), image.rank()));
  const auto aspect = static_cast<Aspect>(
      attributes.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}));
  const float extrapolation = attributes.Float("extrapolation_value").value_or(0);
  return Values{context.Emit(
      std::make_shared<Resize>(method, axes, aspect, extrapolation, context.image_settings()),
      operands)};
}

}  // namespace

std::span<const OperatorInfo> ResizeOperators() {
  static constexpr OperatorInfo kOperators[] = {
      {.op_type = "Resize",
       .expand = ExpandResize,
       .layout = Layout::kImageOfAnyOrder,
       .optional_inputs = 3},
  };
  return kOperators;
}

}  // namespace fenc
