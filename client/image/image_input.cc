#include "client/image/image_input.h"

#include <optional>
#include <string>

#include <absl/strings/match.h>

#include "base/quote.h"
#include "base/status.h"
#include "client/image/image_limits.h"
#include "client/image/image_shape.h"
#include "client/image/pixels.h"
#include "client/infer.h"
#include "engine/codecs/image_file.h"
#include "engine/codecs/jpeg_codec.h"
#include "engine/codecs/png_codec.h"

namespace fenc::client {
namespace {

absl::StatusOr<std::string> ReadWhole(std::istream& file) {
  const std::streamoff size = file.seekg(0, std::ios::end).tellg();
  if (size == 0) return Invalid("is an empty file, not an image");
  if (static_cast<size_t>(size) > kMaxMessageBytes) {
    return Invalid("has ", size, " bytes, over the 2 GiB allowed for an image file");
  }
  std::string bytes(size, '\0');
  if (!file.seekg(0).read(bytes.data(), size)) {
    return absl::DataLossError("could not be read to its end");
  }
  return bytes;
}

absl::StatusOr<Image> Decode(std::istream& file, const HeaderCheck& check, PaletteUse palette,
                             Notes& notes) {
  FENC_ASSIGN_OR_RETURN(const std::string bytes, ReadWhole(file));
  if (absl::StartsWith(bytes, "\x89PNG")) return DecodePng(bytes, check, palette);
  if (absl::StartsWith(bytes, "\xFF\xD8")) return DecodeJpeg(bytes, check, notes);
  return Invalid("is ", DescribeOtherFile(bytes), ", not PNG or JPEG; convert it to one of those");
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
    return Invalid("has width ", shape.width, " and height ", shape.height,
                   header.orientation.transposed ? " after its EXIF rotation" : "", ", but input ",
                   Quote(input.name), " ", FormatShape(input.shape), " takes width ",
                   named(declared.width), " and height ", named(declared.height), "; resize it");
  }
  FENC_RETURN_IF_ERROR(CheckImageSize(shape.width, shape.height));
  if (shape.height * shape.width * shape.channels * SizeOf(input.datatype) >
      int64_t{kMaxMessageBytes}) {
    return Invalid(shape.width, " x ", shape.height, " pixels as ", NameOf(input.datatype),
                   " are over the protocol's 2 GiB for a request; shrink it");
  }
  return shape;
}

// A PNG file may give its orientation after its pixels, so until then either way up will do.
absl::Status CheckCouldFit(ImageHeader header, const TensorSpec& input, ImageLayout layout) {
  const absl::Status status = Fit(header, input, layout).status();
  header.orientation.transposed = !header.orientation.transposed;
  return Fit(header, input, layout).ok() ? absl::OkStatus() : status;
}

// Checks that a palette's use is not in doubt, and says which was chosen.
absl::Status ExplainPalette(const TensorSpec& input, int64_t channels, const ImageOptions& options,
                            Notes& notes) {
  if (options.palette == PaletteUse::kIndices && channels > 1) {
    return Invalid("its palette's indices are one channel, but input ", Quote(input.name),
                   " takes ", channels, "; leave out --palette");
  }
  if (options.palette || channels > 1) return absl::OkStatus();
  if (channels < 0) {
    notes.emplace_back("sent its palette's colours; for a mask, pass --palette indices");
  } else if (input.datatype == DataType::kFp32 || input.datatype == DataType::kFp64) {
    return Invalid(
        "has a palette, and input ", Quote(input.name),
        " could take a mask or a grey picture; pass --palette indices or --palette colours");
  } else {
    notes.emplace_back("sent its palette's indices; for grey levels, pass --palette colours");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Tensor> ReadImageInput(std::istream& file, const TensorSpec& input,
                                      const ImageOptions& options, Notes& notes) {
  FENC_RETURN_IF_ERROR(CheckHoldsOneImage(input));
  FENC_ASSIGN_OR_RETURN(const ImageLayout layout,
                        ChooseLayout(input.shape, input.shape, options, notes));
  const int64_t channels = ToImageShape(input.shape, layout).channels;
  const PaletteUse palette =
      options.palette.value_or(channels == 1 ? PaletteUse::kIndices : PaletteUse::kColours);
  const auto check = [&](const ImageHeader& header) {
    return CheckCouldFit(header, input, layout);
  };
  FENC_ASSIGN_OR_RETURN(const Image image, Decode(file, check, palette, notes));
  const ImageHeader& header = image.header();
  FENC_ASSIGN_OR_RETURN(const ImageShape shape, Fit(header, input, layout));

  std::optional<double> white = WhiteOf(input.datatype, options);
  if (header.has_palette) FENC_RETURN_IF_ERROR(ExplainPalette(input, channels, options, notes));
  // Indices are not scaled.
  const bool sends_indices = header.has_palette && palette == PaletteUse::kIndices;
  if (sends_indices) white = header.white();
  if (!white) {
    return Invalid("the model does not show the range of input ", Quote(input.name),
                   "; pass --input-white 1 if it runs from 0 to 1, or --input-white 255");
  }
  if (header.bits == 16 && input.datatype == DataType::kUint8) {
    notes.emplace_back("cut 16 bits to 8, as the input is UINT8");
  }
  if (header.bits < 16 && input.datatype == DataType::kUint16 && !sends_indices) {
    notes.emplace_back(
        "multiplied 8-bit values by 257, as the input is UINT16; to keep a mask's values, use a "
        "16-bit PNG or a .npy file");
  }
  if (!header.orientation.is_upright()) {
    notes.emplace_back("turned or mirrored the picture, as its EXIF orientation says");
  }
  return Tensor::FromRaw(input.name, input.datatype, ToTensorShape(shape, input.shape.size()),
                         ToTensorData(image, shape, input.datatype, *white, notes));
}

}  // namespace fenc::client
