// How a camera was held, as the EXIF data of its picture says.
#pragma once

#include <cstdint>

#include <absl/types/span.h>

namespace fenc::client {

// To stand the stored pixels upright, reverse them as given, and then transpose.
struct Orientation {
  bool is_upright() const { return !rows_reversed && !columns_reversed && !transposed; }

  bool rows_reversed = false;
  bool columns_reversed = false;
  bool transposed = false;
};

// `tiff` starts at the byte-order mark. As in a viewer, a missing or damaged tag means upright.
Orientation ExifOrientation(absl::Span<const uint8_t> tiff);

}  // namespace fenc::client
