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

absl::StatusOr<Image> OutputImage(const Tensor& tensor, const Shape& declared, int bits,
                                  const ImageOptions& options, Notes& notes) {
  FENC_TRY(CheckHoldsOneImage({tensor.name(), tensor.datatype(), tensor.shape()}));
  FENC_TRY_ASSIGN(const ImageLayout layout, ChooseLayout(tensor.shape(), declared, options, notes));
  const ImageShape shape = ToImageShape(tensor.shape(), layout);
  FENC_TRY(CheckImageSize(shape.width, shape.height));
  const std::optional<double> white = WhiteOf(tensor.datatype(), options);
  if (!white) {
    return Invalid(
        R"(the model does not show the range of output "%s"; pass --output-white 1 if it runs )"
        "from 0 to 1, or --output-white 255, or save it as .npy",
        tensor.name());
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
