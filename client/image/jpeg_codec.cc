#include "client/image/jpeg_codec.h"

// clang-format off: each of these needs the one before.
#include <cstdio>
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <cstdlib>
#include <vector>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/strip.h>

#include "base/status.h"
#include "client/image/codec_error.h"

namespace fenc::client {
namespace {

constexpr int kQuality = 95;
constexpr int kExifMarker = JPEG_APP0 + 1;
constexpr int kMaxMarkerBytes = 0xFFFF;
constexpr std::string_view kExifPrefix("Exif\0\0", 6);

struct ErrorHandler : jpeg_error_mgr {
  ErrorHandler() {
    jpeg_std_error(this);
    error_exit = OnError;
    emit_message = OnMessage;
  }

  static void OnError(j_common_ptr codec) {
    if (codec->err->msg_code == JWRN_JPEG_EOF) throw CodecError(kTruncatedImage);
    char message[JMSG_LENGTH_MAX];
    codec->err->format_message(codec, message);
    throw CodecError(absl::StrCat(
        codec->is_decompressor ? "damaged or unsupported JPEG: " : "cannot write as JPEG: ",
        message));
  }

  static void OnMessage(j_common_ptr codec, int trace_level) {
    if (trace_level >= 0) return;
    auto& self = *static_cast<ErrorHandler*>(codec->err);
    switch (self.msg_code) {
      // Cameras write these faults into files whose pixels are whole.
      case JWRN_JFIF_MAJOR:
      case JWRN_NOT_SEQUENTIAL:
        return;
      // Often padding, but also the only sign of some damage.
      case JWRN_EXTRANEOUS_DATA:
        self.stray_bytes = true;
        return;
      default:
        OnError(codec);
    }
  }

  bool stray_bytes = false;
};

Orientation OrientationOf(const jpeg_decompress_struct& jpeg) {
  // XMP uses the same marker.
  for (jpeg_saved_marker_ptr marker = jpeg.marker_list; marker != nullptr; marker = marker->next) {
    std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (absl::ConsumePrefix(&data, kExifPrefix)) {
      return ExifOrientation({marker->data + kExifPrefix.size(), data.size()});
    }
  }
  return {};
}

// Editors follow Photoshop in storing CMYK inverted: 255 is no ink.
void InkToRgb(const std::vector<uint8_t>& inks, uint8_t* rgb) {
  for (size_t pixel = 0; pixel < inks.size(); pixel += 4) {
    for (int ink = 0; ink < 3; ++ink) *rgb++ = (inks[pixel + ink] * inks[pixel + 3] + 127) / 255;
  }
}

}  // namespace

absl::StatusOr<Image> DecodeJpeg(std::string_view file, const HeaderCheck& check,
                                 Notes& notes) try {
  ErrorHandler errors;
  jpeg_decompress_struct jpeg = {.err = &errors};
  const absl::Cleanup destroy = [&] { jpeg_destroy_decompress(&jpeg); };
  jpeg_create_decompress(&jpeg);
  jpeg_mem_src(&jpeg, reinterpret_cast<const uint8_t*>(file.data()), file.size());
  jpeg_save_markers(&jpeg, kExifMarker, kMaxMarkerBytes);
  jpeg_read_header(&jpeg, TRUE);
  if (jpeg.out_color_space == JCS_UNKNOWN) {
    return Invalid("unsupported JPEG: it has ", jpeg.num_components, " channels; save it as RGB");
  }
  const ImageHeader header = {.height = jpeg.image_height,
                              .width = jpeg.image_width,
                              .channels = jpeg.out_color_space == JCS_GRAYSCALE ? 1 : 3,
                              .orientation = OrientationOf(jpeg)};
  FENC_RETURN_IF_ERROR(check(header));

  Image image(header);
  const bool cmyk = jpeg.out_color_space == JCS_CMYK;
  std::vector<uint8_t> inks(cmyk ? header.width * 4 : 0);
  jpeg_start_decompress(&jpeg);
  for (int64_t y = 0; y < header.height; ++y) {
    JSAMPROW row = cmyk ? inks.data() : image.row(y);
    jpeg_read_scanlines(&jpeg, &row, 1);
    if (cmyk) InkToRgb(inks, image.row(y));
  }
  jpeg_finish_decompress(&jpeg);
  if (cmyk) notes.emplace_back("converted CMYK to RGB with no colour profile");
  if (errors.stray_bytes) notes.emplace_back("skipped stray bytes; the picture may be damaged");
  return image;
} catch (const CodecError& error) {
  return Invalid(error.what());
}

absl::StatusOr<std::string> EncodeJpeg(const Image& image) try {
  ErrorHandler errors;
  jpeg_compress_struct jpeg = {.err = &errors};
  uint8_t* bytes = nullptr;
  unsigned long size = 0;  // NOLINT(google-runtime-int): libjpeg's type.
  const absl::Cleanup destroy = [&] {
    // libjpeg replaces the buffer as it grows, and only this call reports the current one.
    if (jpeg.dest != nullptr) jpeg.dest->term_destination(&jpeg);
    jpeg_destroy_compress(&jpeg);
    std::free(bytes);
  };
  const ImageHeader& header = image.header();
  jpeg_create_compress(&jpeg);
  jpeg_mem_dest(&jpeg, &bytes, &size);
  jpeg.image_height = header.height;
  jpeg.image_width = header.width;
  jpeg.input_components = header.channels;
  jpeg.in_color_space = header.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, kQuality, TRUE);
  // Colour at full resolution: a model's output may be small, and every pixel matters.
  jpeg.comp_info[0].h_samp_factor = jpeg.comp_info[0].v_samp_factor = 1;
  jpeg_start_compress(&jpeg, TRUE);
  for (int64_t y = 0; y < header.height; ++y) {
    JSAMPROW row = image.row(y);
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  return std::string(reinterpret_cast<const char*>(bytes), size);
} catch (const CodecError& error) {
  return Invalid(error.what());
}

}  // namespace fenc::client
