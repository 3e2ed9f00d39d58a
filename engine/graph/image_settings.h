// How a model's image files are decoded and resized. The ONNX standard leaves these open, so a
// model sets them in its metadata, under these names after "fenc.". Its fenc.yaml overrides that.
#pragma once

#include <array>
#include <optional>
#include <string_view>

namespace fenc {

struct ImageSettings {
  // Each is false unless it is set.
  std::optional<bool> applies_orientation;
  std::optional<bool> exact_pixels;  // Pillow's, and so none from a GPU's decoders.
  std::optional<bool> over_white;    // Transparent pixels. Otherwise alpha is dropped.
  std::optional<bool> resizes_as_opencv;
  std::optional<bool> resizes_as_pillow_13;  // Earlier versions always resize the width first.
};

struct NamedImageSetting {
  const char* name;
  std::optional<bool> ImageSettings::* option;
  std::array<const char*, 2> choices;  // For false, and for true.
};

inline constexpr NamedImageSetting kImageSettings[] = {
    {"exif_orientation", &ImageSettings::applies_orientation, {"ignore", "apply"}},
    {"jpeg_decoder", &ImageSettings::exact_pixels, {"fast", "exact"}},
    {"transparency", &ImageSettings::over_white, {"drop", "white"}},
    {"bilinear_rounding", &ImageSettings::resizes_as_opencv, {"nearest", "opencv"}},
    {"resize_order", &ImageSettings::resizes_as_pillow_13, {"width_first", "pillow_13"}},
};

inline constexpr std::string_view kMetadataPrefix = "fenc.";

}  // namespace fenc
