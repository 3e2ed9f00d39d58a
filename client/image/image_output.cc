#include "client/image/image_output.h"

#include <optional>

#include "base/quote.h"
#include "base/status.h"
#include "client/image/image_limits.h"
#include "client/image/image_shape.h"
#include "client/image/pixels.h"
#include "engine/codecs/jpeg_codec.h"
#include "engine/codecs/png_codec.h"

namespace fenc::client {
namespace {

absl::StatusOr<Image> OutputImage(const Tensor& tensor, const Shape& declared, int bits,
                                  const ImageOptions& options, Notes& notes) {
  FENC_RETURN_IF_ERROR(CheckHoldsOneImage({tensor.name(), tensor.datatype(), tensor.shape()}));
  FENC_ASSIGN_OR_RETURN(const ImageLayout layout,
                        ChooseLayout(tensor.shape(), declared, options, notes));
  const ImageShape shape = ToImageShape(tensor.shape(), layout);
  FENC_RETURN_IF_ERROR(CheckImageSize(shape.width, shape.height));
  const std::optional<double> white = WhiteOf(tensor.datatype(), options);
  if (!white) {
    return Invalid("the model does not show the range of output ", Quote(tensor.name()),
                   "; pass --output-white 1 if it runs from 0 to 1, or --output-white 255, or save "
                   "it as .npy");
  }
  if (tensor.datatype() == DataType::kUint16 && bits == 8) {
    notes.emplace_back("cut 16 bits to 8, which is all that JPEG holds; a .png file keeps them");
  }
  return ToImage(tensor, shape, bits, *white, notes);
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
  FENC_ASSIGN_OR_RETURN(const Image image, OutputImage(tensor, declared, bits, options, notes));
  return EncodePng(image);
}

absl::StatusOr<std::string> EncodeJpegOutput(const Tensor& tensor, const Shape& declared,
                                             const ImageOptions& options, Notes& notes) {
  FENC_ASSIGN_OR_RETURN(const Image image, OutputImage(tensor, declared, 8, options, notes));
  if (image.header().has_alpha()) {
    return Invalid(Quote(tensor.name()), " has ", image.header().channels,
                   " channels, and JPEG has no alpha; use a .png file");
  }
  return EncodeJpeg(image);
}

}  // namespace fenc::client
