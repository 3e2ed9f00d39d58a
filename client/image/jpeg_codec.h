// Reads and writes JPEG, with libjpeg-turbo.

#ifndef FENC_CLIENT_IMAGE_JPEG_CODEC_H_
#define FENC_CLIENT_IMAGE_JPEG_CODEC_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "client/image/image.h"

namespace fenc::client {

// Gives 8-bit grey or RGB. Lost pixels are an error, where libjpeg alone would paint them grey.
absl::StatusOr<Image> DecodeJpeg(absl::string_view file, const HeaderCheck& check, Notes& notes);

// `image` must be 8-bit grey or RGB.
absl::StatusOr<std::string> EncodeJpeg(const Image& image);

}  // namespace fenc::client

#endif  // FENC_CLIENT_IMAGE_JPEG_CODEC_H_
