#include "client/image/image_input.h"

#include <string>

#include "absl/strings/match.h"
#include "client/image/image_limits.h"
#include "client/image/image_shape.h"
#include "client/image/jpeg_codec.h"
#include "client/image/pixels.h"
#include "client/image/png_codec.h"
#include "client/infer.h"
#include "client/internal/errors.h"

namespace fenc::client {
namespace {

absl::StatusOr<std::string> ReadWhole(std::istream& file) {
  const std::streamoff size = file.seekg(0, std::ios::end).tellg();
  if (size == 0) return Invalid("is an empty file, not an image");
  if (static_cast<size_t>(size) > kMaxMessageBytes) {
    return Invalid("has %d bytes, over the 2 GiB allowed for an image file", size);
  }
  std::string bytes(size, '\0');
  if (!file.seekg(0).read(bytes.data(), size)) {
    return absl::DataLossError("could not be read to its end");
  }
  return bytes;
}

// Phones and browsers save these under the names of other formats.
absl::string_view DescribeOtherFile(absl::string_view bytes) {
  const absl::string_view start = bytes.substr(0, 12);
  if (absl::StrContains(start, "ftyp")) return "HEIC, AVIF or a video";
  if (absl::EndsWith(start, "WEBP")) return "WebP";
  if (absl::StartsWith(start, "GIF8")) return "GIF";
  return "some other kind of file";
}

absl::StatusOr<Image> Decode(std::istream& file, const HeaderCheck& check, Notes& notes) {
  FENC_TRY_ASSIGN(const std::string bytes, ReadWhole(file));
  if (absl::StartsWith(bytes, "\x89PNG")) return DecodePng(bytes, check);
  if (absl::StartsWith(bytes, "\xFF\xD8")) return DecodeJpeg(bytes, check, notes);
  return Invalid("is %s, not PNG or JPEG; convert it to one of those", DescribeOtherFile(bytes));
}

// The input's shape with its free dimensions taken from the image.
absl::StatusOr<ImageShape> Fit(const ImageHeader& header, const TensorSpec& input,
                               ImageLayout layout) {
  const ImageShape declared = ToImageShape(input.shape, layout);
  const ImageShape shape = {layout, header.upright_height(), header.upright_width(),
                            declared.channels < 0 ? header.channels : declared.channels};
  const auto allows = [](int64_t wanted, int64_t size) { return wanted < 0 || wanted == size; };
  if (!allows(declared.height, shape.height) || !allows(declared.width, shape.width)) {
    const auto named = [](int64_t size) { return size < 0 ? "any" : std::to_string(size); };
    return Invalid(
        R"(has width %d and height %d%s, but input "%s" %s takes width %s and height %s; resize it)",
        shape.width, shape.height, header.orientation.transposed ? " after its EXIF rotation" : "",
        input.name, FormatShape(input.shape), named(declared.width), named(declared.height));
  }
  FENC_TRY(CheckImageSize(shape.width, shape.height));
  if (shape.height * shape.width * shape.channels * ElementSize(input.datatype) >
      kMaxMessageBytes) {
    return Invalid("%d x %d pixels as %s are over the protocol's 2 GiB for a request; shrink it",
                   shape.width, shape.height, DataTypeName(input.datatype));
  }
  return shape;
}

// A PNG file may give its orientation after its pixels, so until then either way up will do.
absl::Status CheckCouldFit(ImageHeader header, const TensorSpec& input, ImageLayout layout) {
  const absl::Status status = Fit(header, input, layout).status();
  header.orientation.transposed = !header.orientation.transposed;
  return Fit(header, input, layout).ok() ? absl::OkStatus() : status;
}

}  // namespace

absl::StatusOr<Tensor> ReadImageInput(std::istream& file, const TensorSpec& input,
                                      const ImageOptions& options, Notes& notes) {
  FENC_TRY(CheckHoldsOneImage(input));
  const ImageLayout layout = ChooseLayout(input.shape, options, notes);
  const auto check = [&](const ImageHeader& header) {
    return CheckCouldFit(header, input, layout);
  };
  FENC_TRY_ASSIGN(const Image image, Decode(file, check, notes));
  FENC_TRY_ASSIGN(const ImageShape shape, Fit(image.header(), input, layout));
  return Tensor::FromRaw(input.name, input.datatype, ToTensorShape(shape, input.shape.size()),
                         ToTensorData(image, shape, input.datatype, options.white, notes));
}

}  // namespace fenc::client
