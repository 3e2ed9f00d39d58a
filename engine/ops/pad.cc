// Pad and CenterCropPad. A negative amount crops first, and what is left is then reflected,
// repeated or wrapped.

#include <algorithm>

#include "engine/ops/filter_builder.h"
#include "engine/ops/image_operation.h"
#include "engine/ops/primitives.h"
#include "engine/ops/resample_builder.h"

namespace fenc {
namespace {

enum class Mode : uint8_t { kConstant, kReflect, kEdge, kWrap };
enum Input : uint8_t { kData, kPads, kValue, kAxes };

struct Margins {
  int64_t Kept(int64_t size) const {
    return size + std::min<int64_t>(begin, 0) + std::min<int64_t>(end, 0);
  }
  bool adds() const { return begin > 0 || end > 0; }

  int axis = 0;
  int64_t begin = 0;
  int64_t end = 0;
};

// Where a position outside [0, size) reads, or -1 for the constant.
int64_t Fold(Mode mode, int64_t position, int64_t size) {
  const auto wrap = [&](int64_t period) { return (position % period + period) % period; };
  if (mode == Mode::kConstant) return -1;
  if (mode == Mode::kEdge || size == 1) return std::clamp<int64_t>(position, 0, size - 1);
  if (mode == Mode::kWrap) return wrap(size);
  const int64_t phase = wrap(2 * size - 2);
  return phase < size ? phase : 2 * size - 2 - phase;
}

class Pad : public ComposedOperation {
 public:
  explicit Pad(Mode mode) : mode_(mode) {}

  Traits traits() const override { return {.composable = this}; }

  Link LinkOf(const Operands& /*inputs*/) const override { return {Link::kMoves}; }

  bool KeepsRows(const Operands& inputs) const override {
    const auto moves_rows = [](const Margins& along) {
      return along.axis == 0 && (along.begin != 0 || along.end != 0);
    };
    return OnlyFirstHasRows(inputs) && std::ranges::none_of(*MarginsOf(inputs), moves_rows);
  }

  bool KeepsRowsLoosely(const Operands& inputs) const override {
    if (!OnlyFirstHasRows(inputs) || (inputs[kAxes].present && !inputs[kAxes].data)) return false;
    const std::vector<int> axes = *AxesOf(inputs);
    const size_t first = std::ranges::find(axes, 0) - axes.begin();
    const std::vector<int64_t> pads = inputs[kPads].KnownIntegers();
    return first == axes.size() ||
           (pads.size() == 2 * axes.size() && pads[first] == 0 && pads[axes.size() + first] == 0);
  }

  absl::StatusOr<Types> InferLoosely(const Operands& inputs) const override {
    if (inputs[kAxes].present && !inputs[kAxes].data) return KeepingOnlyRank(inputs[kData]);
    FENC_ASSIGN_OR_RETURN(const std::vector<int> axes, AxesOf(inputs));
    TensorType output{inputs[kData].dtype, inputs[kData].shape};
    for (const int axis : axes) output.shape[axis] = kFreeDim;
    return Types{output};
  }

  absl::StatusOr<Types> Infer(const Operands& inputs) const override {
    const Operand& value = inputs[kValue];
    if (value.present && (value.dtype != inputs[kData].dtype || Product(value.shape) > 1)) {
      return Invalid("constant_value is ", ToString(value), "; expected one ",
                     NameOf(inputs[kData].dtype));
    }
    FENC_ASSIGN_OR_RETURN(const std::vector<Margins> margins, MarginsOf(inputs));
    TensorType output{inputs[kData].dtype, inputs[kData].shape};
    for (const Margins& along : margins) {
      int64_t& size = output.shape[along.axis];
      if (size == kFreeDim) continue;
      const bool lacks_a_source = mode_ != Mode::kConstant && along.adds() && along.Kept(size) <= 0;
      if (size + along.begin + along.end < 0 || lacks_a_source) {
        return Invalid("pads of ", along.begin, " and ", along.end, " leave nothing of axis ",
                       along.axis, ", whose size is ", size);
      }
      size += along.begin + along.end;
      if (along.adds()) FENC_RETURN_IF_ERROR(CheckTaps(along.axis, size, 1));
    }
    // An image with no pixels would come out as a picture of nothing but the constant.
    if (inputs[kData].rank() == 4 && std::ranges::count(output.shape, 0) == 0)
      FENC_RETURN_IF_ERROR(CheckHasPixels(std::span(inputs[kData].shape).subspan(1)));
    FENC_RETURN_IF_ERROR(CheckFilterSizes(inputs[kData], output));
    return Types{output};
  }

  bool Compose(FilterBuilder& builder, const Operands& inputs,
               const TensorType& output) const override {
    const std::vector<Margins> margins = *MarginsOf(inputs);
    return std::ranges::all_of(margins, [&](const Margins& along) {
      const int64_t cropped = std::max<int64_t>(-along.begin, 0);
      const int64_t kept = along.Kept(inputs[kData].shape[along.axis]);
      if (!along.adds()) return builder.Slice(along.axis, cropped, kept, 1);
      std::vector<int64_t> positions(output.shape[along.axis]);
      for (int64_t i = 0; i < std::ssize(positions); ++i) {
        int64_t place = i - along.begin - cropped;
        if (place < 0 || place >= kept) place = Fold(mode_, place, kept);
        positions[i] = place < 0 ? place : cropped + place;
      }
      return builder.Select(along.axis, positions, FillOf(inputs));
    });
  }

  bool Reframe(ResampleBuilder& builder, const Operands& inputs,
               const TensorType& output) const override {
    const std::vector<Margins> margins = *MarginsOf(inputs);
    return std::ranges::all_of(margins, [&](const Margins& along) {
      return (mode_ == Mode::kConstant || !along.adds()) &&
             builder.Window(along.axis, -along.begin, output.shape[along.axis], FillOf(inputs));
    });
  }

 protected:
  static absl::StatusOr<std::vector<int>> AxesOf(const Operands& inputs) {
    const auto listed =
        inputs[kAxes].present ? std::optional(inputs[kAxes].Integers()) : std::nullopt;
    return ListAxes(listed, inputs[kData].rank());
  }

 private:
  static Word FillOf(const Operands& inputs) {
    const Operand& value = inputs[kValue];
    return value.present && Product(value.shape) == 1 ? value.Integers()[0] : 0;
  }

  virtual absl::StatusOr<std::vector<Margins>> MarginsOf(const Operands& inputs) const {
    FENC_ASSIGN_OR_RETURN(const std::vector<int> axes, AxesOf(inputs));
    const std::vector<int64_t> pads = inputs[kPads].Integers();
    if (pads.size() != 2 * axes.size())
      return Invalid("pads has ", pads.size(), " values; expected ", 2 * axes.size());
    for (const int64_t pad : pads) {
      if (pad < -INT32_MAX || pad > INT32_MAX)
        return Invalid("pads holds ", pad, ", which is out of range");
    }
    std::vector<Margins> margins(axes.size());
    for (size_t i = 0; i < axes.size(); ++i) margins[i] = {axes[i], pads[i], pads[axes.size() + i]};
    return margins;
  }

  Mode mode_;
};

// It has Pad's operands, with the sizes that it is to give in place of the pads. An odd difference
// leaves the larger half at the end.
class CenterCropPad final : public Pad {
 public:
  CenterCropPad() : Pad(Mode::kConstant) {}

  bool KeepsRows(const Operands& inputs) const override {
    return OnlyFirstHasRows(inputs) && std::ranges::count(*AxesOf(inputs), 0) == 0;
  }
  bool KeepsRowsLoosely(const Operands& inputs) const override { return KeepsRows(inputs); }

  absl::StatusOr<Types> Infer(const Operands& inputs) const override {
    FENC_ASSIGN_OR_RETURN(Types types, Pad::Infer(inputs));
    const std::vector<int> axes = *AxesOf(inputs);
    for (size_t i = 0; i < axes.size(); ++i) types[0].shape[axes[i]] = inputs[kPads].Integers()[i];
    return types;
  }

 private:
  absl::StatusOr<std::vector<Margins>> MarginsOf(const Operands& inputs) const override {
    FENC_ASSIGN_OR_RETURN(const std::vector<int> axes, AxesOf(inputs));
    const std::vector<int64_t> sizes = inputs[kPads].Integers();
    if (!IsInteger(inputs[kPads].dtype) || sizes.size() != axes.size())
      return Invalid("shape is ", ToString(inputs[kPads]), "; expected ", axes.size(), " integers");
    std::vector<Margins> margins(axes.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      if (sizes[i] < 0 || sizes[i] > INT32_MAX)
        return Invalid("shape holds ", sizes[i], ", which is out of range");
      const int64_t more = sizes[i] - inputs[kData].shape[axes[i]];
      margins[i] = {axes[i], more / 2, more - more / 2};
    }
    return margins;
  }
};

absl::StatusOr<Values> ExpandCenterCropPad(ParseContext& context) {
  if (context.dtype() == DataType::kBytes)
    return Unsupported("it does not work on ", NameOf(DataType::kBytes));
  return Values{
      context.Emit(std::make_shared<CenterCropPad>(),
                   {context.input(), context.input(1), kNoValue, context.InputOrInts(2, "axes")})};
}

absl::StatusOr<Values> ExpandPad(ParseContext& context) {
  if (context.dtype() == DataType::kBytes)
    return Unsupported("it does not work on ", NameOf(DataType::kBytes));
  const auto mode =
      static_cast<Mode>(context.attributes.Choice("mode", {"constant", "reflect", "edge", "wrap"}));
  const ValueId pads = context.InputOrInts(kPads, "pads");
  if (pads == kNoValue) return Invalid("it has no pads");
  const std::optional<float> attribute = context.attributes.Float("value");
  const ValueId value =
      attribute ? EmitScalar(context, *attribute, context.dtype()) : context.input(kValue);
  return Values{context.Emit(std::make_shared<Pad>(mode),
                             {context.input(), pads, value, context.input(kAxes)})};
}

}  // namespace

std::span<const OperatorInfo> PadOperators() {
  static constexpr OperatorInfo kOperators[] = {
      {.op_type = "CenterCropPad",
       .expand = ExpandCenterCropPad,
       .layout = Layout::kImageOfAnyOrder,
       .inputs = 2},
      {.op_type = "Pad",
       .expand = ExpandPad,
       .layout = Layout::kImageOfAnyOrder,
       .optional_inputs = 3},
  };
  return kOperators;
}

}  // namespace fenc
