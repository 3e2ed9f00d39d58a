#include "client/image/pixels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <type_traits>
#include <utility>
#include <vector>

#include <absl/strings/str_format.h>

#include "base/status.h"

namespace fenc::client {
namespace {

// Calls `use` with a value of the C++ type of `type`.
template <typename Use>
auto WithPixelType(DataType type, const Use& use) {
  if (type == DataType::kUint8) return use(uint8_t{});
  if (type == DataType::kUint16) return use(uint16_t{});
  return type == DataType::kFp32 ? use(float{}) : use(double{});
}

// The tensor's value for each value of a sample.
template <typename T>
std::vector<T> Levels(uint32_t image_white, double white) {
  std::vector<T> levels(image_white + 1);
  for (uint32_t sample = 0; sample <= image_white; ++sample) {
    const double level = sample * white / image_white;
    levels[sample] = static_cast<T>(std::is_integral_v<T> ? std::round(level) : level);
  }
  return levels;
}

using Pixel = std::array<uint32_t, 4>;

Pixel UprightRgba(const Image& image, int64_t y, int64_t x) {
  const ImageHeader& header = image.header();
  if (header.orientation.transposed) std::swap(y, x);
  if (header.orientation.rows_reversed) y = header.height - 1 - y;
  if (header.orientation.columns_reversed) x = header.width - 1 - x;
  const size_t first = (y * header.width + x) * header.channels;
  const size_t step = header.channels >= 3 ? 1 : 0;
  return {image.sample(first), image.sample(first + step), image.sample(first + 2 * step),
          header.has_alpha() ? image.sample(first + header.channels - 1) : header.white()};
}

// Rec. 601 luma, in the fixed point of libjpeg and Pillow. The weights sum to one, so grey is kept.
Pixel ToGreyAndAlpha(const Pixel& rgba) {
  return {(19595 * rgba[0] + 38470 * rgba[1] + 7471 * rgba[2] + 0x8000) >> 16, rgba[3]};
}

template <typename T>
std::string ToData(const Image& image, const ImageShape& shape, double white, Notes& notes) {
  const uint32_t opaque = image.header().white();
  const std::vector<T> levels = Levels<T>(opaque, white);
  std::string data(shape.height * shape.width * shape.channels * sizeof(T), '\0');
  bool transparent = false;
  for (int64_t y = 0; y < shape.height; ++y) {
    for (int64_t x = 0; x < shape.width; ++x) {
      Pixel pixel = UprightRgba(image, y, x);
      transparent |= pixel[3] != opaque;
      if (shape.channels < 3) pixel = ToGreyAndAlpha(pixel);
      for (int channel = 0; channel < shape.channels; ++channel) {
        std::memcpy(&data[shape.Offset(y, x, channel) * sizeof(T)], &levels[pixel[channel]],
                    sizeof(T));
      }
    }
  }
  if (shape.channels < 3 && image.header().channels >= 3) {
    notes.emplace_back("converted colour to grey, as the input has no colour channels");
  }
  if (transparent && shape.channels % 2 == 1) {
    notes.emplace_back("dropped its transparency, as the input has no alpha channel");
  }
  return data;
}

template <typename T>
absl::StatusOr<Image> FromValues(absl::Span<const T> values, const ImageShape& shape, int bits,
                                 double white, Notes& notes) {
  Image image({.height = shape.height,
               .width = shape.width,
               .channels = static_cast<int>(shape.channels),
               .bits = bits});
  const double image_white = image.header().white();
  const double scale = image_white / white;
  size_t next = 0;
  size_t clipped = 0;
  for (int64_t y = 0; y < shape.height; ++y) {
    for (int64_t x = 0; x < shape.width; ++x) {
      for (int channel = 0; channel < shape.channels; ++channel) {
        const double level = std::rint(values[shape.Offset(y, x, channel)] * scale);
        if (std::isnan(level)) {
          return Invalid("the value at row ", y, ", column ", x, " is NaN; save it as .npy");
        }
        clipped += level < 0 || level > image_white ? 1 : 0;
        image.set_sample(next++, static_cast<uint32_t>(std::clamp(level, 0.0, image_white)));
      }
    }
  }
  if (clipped > 0) {
    const auto [least, greatest] = std::ranges::minmax(values);
    notes.push_back(absl::StrFormat(
        "clipped %d of %d values to between 0 and %g, as they run from %g to %g; set "
        "--output-white, or save them as .npy",
        clipped, values.size(), white, least, greatest));
  }
  return image;
}

}  // namespace

bool IsPixelType(DataType type) {
  return type == DataType::kUint8 || type == DataType::kUint16 || type == DataType::kFp32 ||
         type == DataType::kFp64;
}

std::optional<double> WhiteOf(DataType type, const ImageOptions& options) {
  if (type == DataType::kUint8) return UINT8_MAX;
  if (type == DataType::kUint16) return UINT16_MAX;
  return options.white;
}

std::string ToTensorData(const Image& image, const ImageShape& shape, DataType type, double white,
                         Notes& notes) {
  return WithPixelType(type, [&]<typename T>(T) { return ToData<T>(image, shape, white, notes); });
}

absl::StatusOr<Image> ToImage(const Tensor& tensor, const ImageShape& shape, int bits, double white,
                              Notes& notes) {
  return WithPixelType(tensor.datatype(), [&]<typename T>(T) {
    return FromValues(*tensor.Values<T>(), shape, bits, white, notes);
  });
}

}  // namespace fenc::client
