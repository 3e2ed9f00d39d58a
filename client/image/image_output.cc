#include "client/image/image_output.h"

#include <optional>

#include "client/image/image_limits.h"
#include "client/image/image_shape.h"
#include "client/image/jpeg_codec.h"
#include "client/image/pixels.h"
#include "client/image/png_codec.h"
#include "client/internal/errors.h"

namespace fenc::client {
namespace {

// The declared shape and the flag come before the likelier layout, if they give real channels.
ImageLayout OutputLayout(const Shape& shape, const Shape& declared, const ImageOptions& options,
                         Notes& notes) {
  const auto declared_layout =
      declared.size() == shape.size() ? LayoutShownBy(declared) : std::nullopt;
  for (const std::optional<ImageLayout>& layout : {declared_layout, options.layout}) {
    if (layout && CouldBeChannels(ToImageShape(shape, *layout).channels)) return *layout;
  }
  return ChooseLayout(shape, options, notes);
}

absl::StatusOr<Image> OutputImage(const Tensor& tensor, const Shape& declared, int bits,
                                  const ImageOptions& options, Notes& notes) {
  FENC_TRY(CheckHoldsOneImage({tensor.name(), tensor.datatype(), tensor.shape()}));
  const ImageShape shape =
      ToImageShape(tensor.shape(), OutputLayout(tensor.shape(), declared, options, notes));
  FENC_TRY(CheckImageSize(shape.width, shape.height));
  return ToImage(tensor, shape, bits, options.white, notes);
}

}  // namespace

absl::Status CheckImageOutput(const TensorSpec& output) {
  // The protocol cannot say "any rank", so such an output is declared as a list.
  if (output.shape == Shape{-1}) return absl::OkStatus();
  return CheckHoldsOneImage(output);
}

absl::StatusOr<std::string> EncodePngOutput(const Tensor& tensor, const Shape& declared,
                                            const ImageOptions& options, Notes& notes) {
  const int bits = tensor.datatype() == DataType::kUint16 ? 16 : 8;
  FENC_TRY_ASSIGN(const Image image, OutputImage(tensor, declared, bits, options, notes));
  return EncodePng(image);
}

absl::StatusOr<std::string> EncodeJpegOutput(const Tensor& tensor, const Shape& declared,
                                             const ImageOptions& options, Notes& notes) {
  FENC_TRY_ASSIGN(const Image image, OutputImage(tensor, declared, 8, options, notes));
  if (image.header().has_alpha()) {
    return Invalid(R"("%s" has %d channels, and JPEG has no alpha; use a .png file)", tensor.name(),
                   image.header().channels);
  }
  return EncodeJpeg(image);
}

}  // namespace fenc::client
