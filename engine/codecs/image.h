// Pixels as a PNG or JPEG file holds them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "engine/codecs/orientation.h"

namespace fenc {

struct ImageHeader {
  int64_t height = 0;  // As stored, before `orientation` applies.
  int64_t width = 0;
  int channels = 0;  // 1 is grey, 2 grey and alpha, 3 RGB, 4 RGB and alpha.
  int bits = 8;      // Or 16.
  Orientation orientation;
  bool has_palette = false;

  bool has_alpha() const { return channels % 2 == 0; }
  uint32_t white() const { return (1U << bits) - 1; }
  size_t row_bytes() const { return width * channels * (bits / 8); }
  int64_t upright_height() const { return orientation.transposed ? width : height; }
  int64_t upright_width() const { return orientation.transposed ? height : width; }
};

// Rows from the top, with the channels interleaved. 16-bit samples are big-endian, as in PNG.
class Image {
 public:
  // The memory is left untouched, so a file that claims more than it holds costs nothing.
  explicit Image(const ImageHeader& header)
      : header_(header),
        bytes_(std::make_unique_for_overwrite<uint8_t[]>(header.height * header.row_bytes())) {}

  const ImageHeader& header() const { return header_; }
  void set_orientation(Orientation orientation) { header_.orientation = orientation; }

  uint8_t* row(int64_t y) const { return bytes_.get() + y * header_.row_bytes(); }

  uint32_t sample(size_t index) const {
    return header_.bits == 8 ? bytes_[index] : bytes_[2 * index] << 8 | bytes_[2 * index + 1];
  }

  void set_sample(size_t index, uint32_t value) {
    if (header_.bits == 8) {
      bytes_[index] = value;
    } else {
      bytes_[2 * index] = value >> 8;
      bytes_[2 * index + 1] = value;
    }
  }

 private:
  ImageHeader header_;
  std::unique_ptr<uint8_t[]> bytes_;
};

// A segmentation mask's classes are its indices; a compressed picture's pixels are its colours.
enum class PaletteUse { kIndices, kColours };

// A decoder calls this before it allocates any pixels, and stops if it fails.
using HeaderCheck = std::function<absl::Status(const ImageHeader&)>;

// What the user should know of a conversion that succeeded.
using Notes = std::vector<std::string>;

}  // namespace fenc
