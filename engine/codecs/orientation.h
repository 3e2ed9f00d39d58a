// How a camera was held, as the EXIF data of its picture says.
#pragma once

#include <string_view>

namespace fenc {

// To stand the stored pixels upright, reverse them as given, and then transpose.
struct Orientation {
  bool is_upright() const { return !rows_reversed && !columns_reversed && !transposed; }

  bool rows_reversed = false;
  bool columns_reversed = false;
  bool transposed = false;
};

// In a JPEG, this comes before the EXIF data. XMP uses the same marker without it.
inline constexpr std::string_view kExifPrefix("Exif\0\0", 6);

// `tiff` starts at the byte-order mark. As in a viewer, a missing or damaged tag means upright.
Orientation ExifOrientation(std::string_view tiff);

}  // namespace fenc
