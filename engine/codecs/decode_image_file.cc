#include <algorithm>
#include <memory>

#include <webp/decode.h>

#include "base/status.h"
#include "engine/codecs/codec_error.h"
#include "engine/codecs/image_file.h"
#include "engine/codecs/jpeg_codec.h"
#include "engine/codecs/png_codec.h"

namespace fenc {
namespace {

constexpr int kRgb = 3;

// Of 16 bits, Pillow keeps the upper 8, but it clips plain grey.
void ToRgb(const Image& image, bool over_white, uint8_t* rgb) {
  const ImageHeader& header = image.header();
  const int64_t sample_bytes = header.bits / 8;
  const int64_t pixel_bytes = header.channels * sample_bytes;
  const int64_t to_next_colour = header.channels < kRgb ? 0 : sample_bytes;
  const bool blends = over_white && header.has_alpha();
  const bool clips = header.channels == 1 && sample_bytes == 2;
  for (const uint8_t* pixel = image.row(0); pixel < image.row(header.height);
       pixel += pixel_bytes) {
    const int alpha = pixel[pixel_bytes - sample_bytes];
    for (int64_t colour = 0; colour < kRgb; ++colour) {
      const int level =
          clips ? std::min(pixel[0] << 8 | pixel[1], 255) : pixel[colour * to_next_colour];
      *rgb++ = blends ? 255 - ((255 - level) * alpha + 127) / 255 : level;
    }
  }
}

absl::StatusOr<Image> DecodeWebp(std::string_view file, const HeaderCheck& check) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(file.data());
  int width = 0;
  int height = 0;
  WebPGetInfo(bytes, file.size(), &width, &height);
  const ImageHeader header{.height = height, .width = width, .channels = kRgb + 1};
  FENC_RETURN_IF_ERROR(check(header));
  Image image(header);
  const size_t pitch = header.row_bytes();
  if (WebPDecodeRGBAInto(bytes, file.size(), image.row(0), pitch * height,
                         static_cast<int>(pitch)) == nullptr)
    return Invalid("damaged WebP: its pixels cannot be decoded");
  return image;
}

absl::Status DecodeToRgb(const ImageFile& file, bool over_white, const PixelBox& wanted,
                         uint8_t* rgb) {
  if (file.format == ImageFormat::kJpeg) return DecodeJpegToRgb(file, wanted, rgb);
  const auto check = [&](const ImageHeader& header) {
    return header.height == file.height && header.width == file.width ? absl::OkStatus()
                                                                      : Invalid(kChangedImage);
  };
  FENC_ASSIGN_OR_RETURN(const Image image, file.format == ImageFormat::kPng
                                               ? DecodePng(file.bytes, check)
                                               : DecodeWebp(file.bytes, check));
  ToRgb(image, over_white, rgb);
  return absl::OkStatus();
}

}  // namespace

absl::Status DecodeImageFile(const ImageFile& file, PixelForm form, const PixelBox& wanted,
                             uint8_t* pixels) try {
  if (form.channels == kRgb) return DecodeToRgb(file, form.over_white, wanted, pixels);
  const auto rgb = std::make_unique_for_overwrite<uint8_t[]>(file.pixels() * kRgb);
  FENC_RETURN_IF_ERROR(DecodeToRgb(file, form.over_white, wanted, rgb.get()));
  for (int64_t row = wanted.top; row < wanted.bottom; ++row) {
    for (int64_t i = row * file.width + wanted.left; i < row * file.width + wanted.right; ++i) {
      // ITU-R BT.601's weights of 0.299, 0.587 and 0.114, in 16 bits.
      const uint8_t* colours = &rgb[i * kRgb];
      pixels[i] = (colours[0] * 19595 + colours[1] * 38470 + colours[2] * 7471 + 0x8000) >> 16;
    }
  }
  return absl::OkStatus();
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("there is not enough memory to decode it");
}

int64_t DecoderBytes(const ImageFile& file, int channels) {
  // Four samples of 16 bits: a PNG's, or the coefficients of a JPEG that has several scans.
  constexpr int kMostForPixel = 8;
  return file.pixels() * ((file.is_plain_jpeg ? 0 : kMostForPixel) + (channels == kRgb ? 0 : kRgb));
}

}  // namespace fenc
