#include "engine/codecs/orientation.h"

#include <iterator>
#include <memory>
#include <vector>

#include <libexif/exif-data.h>

namespace fenc {
namespace {

// Indexed by the tag's value, which runs from 1.
constexpr Orientation kOrientations[] = {
    {},
    {},
    {.columns_reversed = true},
    {.rows_reversed = true, .columns_reversed = true},
    {.rows_reversed = true},
    {.transposed = true},
    {.rows_reversed = true, .transposed = true},
    {.rows_reversed = true, .columns_reversed = true, .transposed = true},
    {.columns_reversed = true, .transposed = true},
};

}  // namespace

Orientation ExifOrientation(std::string_view tiff) {
  // libexif wants the prefix that JPEG has and PNG lacks.
  std::vector<uint8_t> block = {kExifPrefix.begin(), kExifPrefix.end()};
  block.insert(block.end(), tiff.begin(), tiff.end());
  const std::unique_ptr<ExifData, decltype(&exif_data_unref)> exif(
      exif_data_new_from_data(block.data(), block.size()), exif_data_unref);
  if (exif == nullptr) return {};

  const ExifEntry* entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr || entry->format != EXIF_FORMAT_SHORT || entry->size < 2) return {};
  const size_t value = exif_get_short(entry->data, exif_data_get_byte_order(exif.get()));
  return value < std::size(kOrientations) ? kOrientations[value] : Orientation{};
}

}  // namespace fenc
