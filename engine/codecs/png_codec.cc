#include "engine/codecs/png_codec.h"

#include <png.h>

#include <cstring>

#include <absl/cleanup/cleanup.h>

#include "base/status.h"
#include "engine/codecs/codec_error.h"

namespace fenc {
namespace {

void FailReading(png_structp, const char* message) {
  throw CodecError(absl::StrCat("damaged PNG: ", message));
}

void FailWriting(png_structp, const char* message) {
  throw CodecError(absl::StrCat("cannot write as PNG: ", message));
}

// libpng warns of faults in metadata, such as the colour profiles that editors write.
void IgnoreWarning(png_structp, const char*) {}

void ReadBytes(png_structp png, png_bytep bytes, size_t size) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
  if (rest.size() < size) throw CodecError(kTruncatedImage);
  std::memcpy(bytes, rest.data(), size);
  rest.remove_prefix(size);
}

void AppendBytes(png_structp png, png_bytep bytes, size_t size) {
  static_cast<std::string*>(png_get_io_ptr(png))->append(reinterpret_cast<char*>(bytes), size);
}

Orientation OrientationOf(png_structp png, png_infop info) {
  png_uint_32 size = 0;
  png_bytep exif = nullptr;
  if (png_get_eXIf_1(png, info, &size, &exif) == 0) return {};
  return ExifOrientation({reinterpret_cast<const char*>(exif), size});
}

// As png_set_expand will leave it. Asking libpng would make it allocate rows of the declared width.
ImageHeader ExpandedHeader(png_structp png, png_infop info) {
  const int type = png_get_color_type(png, info);
  const bool alpha =
      (type & PNG_COLOR_MASK_ALPHA) != 0 || png_get_valid(png, info, PNG_INFO_tRNS) != 0;
  return {.height = png_get_image_height(png, info),
          .width = png_get_image_width(png, info),
          .channels = ((type & PNG_COLOR_MASK_COLOR) != 0 ? 3 : 1) + (alpha ? 1 : 0),
          .bits = png_get_bit_depth(png, info) == 16 ? 16 : 8,
          .orientation = OrientationOf(png, info),
          .has_palette = type == PNG_COLOR_TYPE_PALETTE};
}

}  // namespace

absl::StatusOr<Image> DecodePng(std::string_view file, const HeaderCheck& check,
                                PaletteUse palette) try {
  png_structp png =
      png_create_read_struct(PNG_LIBPNG_VER_STRING, nullptr, FailReading, IgnoreWarning);
  png_infop info = png_create_info_struct(png);
  const absl::Cleanup destroy = [&] { png_destroy_read_struct(&png, &info, nullptr); };
  if (info == nullptr) return absl::InternalError("libpng could not start");

  png_set_read_fn(png, &file, ReadBytes);
  // `check` says more of an absurd size than libpng's "Invalid IHDR data".
  png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  // Text and profiles are not used, and a small chunk of them may inflate to megabytes.
  constexpr png_byte kUnused[] = "zTXt\0iTXt\0tEXt\0iCCP\0sPLT";
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, kUnused, sizeof(kUnused) / 5);
  png_read_info(png, info);
  ImageHeader header = ExpandedHeader(png, info);
  const bool keeps_indices = header.has_palette && palette == PaletteUse::kIndices;
  if (keeps_indices) header.channels = 1;
  FENC_RETURN_IF_ERROR(check(header));

  Image image(header);
  (keeps_indices ? png_set_packing : png_set_expand)(png);
  const int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);
  if (png_get_rowbytes(png, info) != header.row_bytes()) png_error(png, "unexpected row size");
  for (int pass = 0; pass < passes; ++pass) {
    for (int64_t y = 0; y < header.height; ++y) png_read_row(png, image.row(y), nullptr);
  }
  png_read_end(png, info);
  // EXIF data may also follow the pixels.
  image.set_orientation(OrientationOf(png, info));
  return image;
} catch (const CodecError& error) {
  return Invalid(error.what());
}

absl::StatusOr<std::string> EncodePng(const Image& image) try {
  constexpr int kColorTypes[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                                 PNG_COLOR_TYPE_RGB_ALPHA};
  png_structp png =
      png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, FailWriting, IgnoreWarning);
  png_infop info = png_create_info_struct(png);
  const absl::Cleanup destroy = [&] { png_destroy_write_struct(&png, &info); };
  if (info == nullptr) return absl::InternalError("libpng could not start");

  const ImageHeader& header = image.header();
  std::string file;
  png_set_write_fn(png, &file, AppendBytes, [](png_structp) {});
  png_set_IHDR(png, info, header.width, header.height, header.bits,
               kColorTypes[header.channels - 1], PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT,
               PNG_FILTER_TYPE_DEFAULT);
  png_write_info(png, info);
  for (int64_t y = 0; y < header.height; ++y) png_write_row(png, image.row(y));
  png_write_end(png, nullptr);
  return file;
} catch (const CodecError& error) {
  return Invalid(error.what());
}

}  // namespace fenc
