// A JPEG, PNG or WebP file that a model is given: what its header says, and its pixels.
#pragma once

#include <cstdint>
#include <string_view>

#include <absl/status/statusor.h>

#include "engine/codecs/orientation.h"

namespace fenc {

// Pillow refuses a larger picture too, as a decompression bomb.
inline constexpr int64_t kMaxImagePixels = 178'956'970;
// Each scan of a progressive JPEG is a pass over the whole picture. Encoders write about ten.
inline constexpr int kMaxJpegScans = 100;

enum class ImageFormat : uint8_t { kJpeg, kPng, kWebp };

struct ImageFile {
  int64_t pixels() const { return int64_t{height} * width; }

  std::string_view bytes;
  ImageFormat format = ImageFormat::kJpeg;
  int32_t height = 0;  // As stored, before `orientation` applies.
  int32_t width = 0;
  Orientation orientation;  // Upright unless it was asked for.
  int scans = 1;
  // A JPEG as cameras write them, which a GPU's decoders take: baseline, in one scan with no stray
  // markers, and grey or YCbCr at 4:4:4, 4:2:2 or 4:2:0.
  bool is_plain_jpeg = false;
  // Of a plain JPEG: its compressed data, and the number of restart markers in that.
  std::string_view scan;
  int32_t restarts = 0;
};

// It decodes nothing, but follows the file's structure to its end, so a file that was cut short is
// refused here. So is one past the limits above.
absl::StatusOr<ImageFile> ReadImageFile(std::string_view bytes, bool wants_orientation);

// Such as "GIF". Phones and browsers save other formats under the names of these three.
std::string_view DescribeOtherFile(std::string_view bytes);

// Rows [top, bottom) and columns [left, right).
struct PixelBox {
  int32_t top = 0;
  int32_t bottom = 0;
  int32_t left = 0;
  int32_t right = 0;
};

struct PixelForm {
  int channels = 3;         // Pillow's convert("RGB"), or for 1 its convert("L").
  bool over_white = false;  // Transparent pixels. Otherwise alpha is dropped.
};

// Gives the picture as it is stored, and not upright.
// `pixels` has room for the whole picture, but only those in `wanted` are sure to be written.
absl::Status DecodeImageFile(const ImageFile& file, PixelForm form, const PixelBox& wanted,
                             uint8_t* pixels);

// About the most that the decoder itself holds meanwhile.
int64_t DecoderBytes(const ImageFile& file, int channels);

}  // namespace fenc
