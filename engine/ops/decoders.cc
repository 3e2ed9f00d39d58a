// The operators that take image files: the two decoders, and the sequences of them that
// engine/graph/sequences.h has folded.

#include <absl/strings/ascii.h>

#include "base/quote.h"
#include "base/status.h"
#include "engine/graph/sequences.h"
#include "engine/ops/primitives.h"

namespace fenc {
namespace {

absl::StatusOr<Values> Decode(ParseContext& context, bool as_bgr) {
  ValueId image = context.input();
  if (!context.node.input_is_decoded) {
    const Operand file = context.OperandOf(image);
    if (file.dtype != DataType::kUint8 || (!file.any_rank && file.rank() != 1))
      return Invalid("its input is ", ToString(file), "; expected a file, as UINT8 [-1]");
    image = context.EmitImageMap({{{"image", DecodedType(context.node)}}, {{"image"}}},
                                 Stacking::kOneFile);
  }
  return Values{as_bgr ? EmitReverse(context, image, 2) : image};
}

absl::StatusOr<Values> ExpandImageDecoder(ParseContext& context) {
  return Decode(context,
                context.attributes.Choice("pixel_format", {"RGB", "BGR", "Grayscale"}) == 1);
}

absl::StatusOr<Values> ExpandDecodeImage(ParseContext& context) {
  const std::string given = context.attributes.String("color_space").value_or("bgr");
  const std::string order = absl::AsciiStrToLower(given);
  if (order != "bgr" && order != "rgb")
    return Unsupported("color_space is ", Quote(given), "; expected BGR or RGB");
  return Decode(context, order == "bgr");
}

absl::StatusOr<Values> RefuseNestedSequence(ParseContext& /*context*/) {
  return Unsupported("it cannot be inside another SequenceMap");
}

absl::StatusOr<Values> ExpandConcatFromSequence(ParseContext& context) {
  const Subgraph body = context.attributes.Body("body");
  const bool new_axis = context.attributes.Flag("new_axis");
  const std::optional<int64_t> axis = context.attributes.Int("axis");
  if (body == nullptr) return RefuseNestedSequence(context);
  const ValueId joined =
      context.EmitImageMap(*body, new_axis ? Stacking::kNewAxis : Stacking::kFirstAxis);
  if (joined == kNoValue || axis == 0 || axis == -context.OperandOf(joined).rank())
    return Values{joined};
  return Unsupported("it joins images only along axis 0; put a Transpose after it");
}

}  // namespace

std::span<const OperatorInfo> DecoderOperators() {
  constexpr int kAny = OperatorInfo::kAny;
  static constexpr OperatorInfo kOperators[] = {
      {.op_type = "ConcatFromSequence",
       .expand = ExpandConcatFromSequence,
       .optional_inputs = kAny},
      {.domain = "ai.onnx.contrib", .op_type = "DecodeImage", .expand = ExpandDecodeImage},
      {.domain = "com.microsoft.extensions", .op_type = "DecodeImage", .expand = ExpandDecodeImage},
      {.op_type = "ImageDecoder", .expand = ExpandImageDecoder},
      {.op_type = "SequenceMap",
       .expand = RefuseNestedSequence,
       .optional_inputs = kAny,
       .max_outputs = kAny},
  };
  return kOperators;
}

}  // namespace fenc
