// Reads and writes PNG, with libpng.
#pragma once

#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "engine/codecs/image.h"

namespace fenc {

// A transparent colour becomes alpha, and fewer than 8 bits become 8. A palette's indices are one
// channel of 8 bits, and are not scaled; its colours are RGB.
absl::StatusOr<Image> DecodePng(std::string_view file, const HeaderCheck& check,
                                PaletteUse palette = PaletteUse::kColours);

absl::StatusOr<std::string> EncodePng(const Image& image);

}  // namespace fenc
