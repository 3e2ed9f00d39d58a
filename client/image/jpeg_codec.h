// Reads and writes JPEG, with libjpeg-turbo.
#pragma once

#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "client/image/image.h"

namespace fenc::client {

// Gives 8-bit grey or RGB. Lost pixels are an error, where libjpeg alone would paint them grey.
absl::StatusOr<Image> DecodeJpeg(std::string_view file, const HeaderCheck& check, Notes& notes);

// `image` must be 8-bit grey or RGB.
absl::StatusOr<std::string> EncodeJpeg(const Image& image);

}  // namespace fenc::client
