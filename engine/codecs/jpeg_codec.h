// Reads and writes JPEG, with libjpeg-turbo.
#pragma once

#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "engine/codecs/image.h"
#include "engine/codecs/image_file.h"

namespace fenc {

// Gives 8-bit grey or RGB. Lost pixels are an error, where libjpeg alone would paint them grey.
absl::StatusOr<Image> DecodeJpeg(std::string_view file, const HeaderCheck& check, Notes& notes);

// The same as RGB, for DecodeImageFile. All the compressed data is checked, whatever is wanted.
absl::Status DecodeJpegToRgb(const ImageFile& file, const PixelBox& wanted, uint8_t* rgb);

// `image` must be 8-bit grey or RGB.
absl::StatusOr<std::string> EncodeJpeg(const Image& image);

}  // namespace fenc
