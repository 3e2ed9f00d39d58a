#include "engine/codecs/jpeg_codec.h"

// clang-format off: each of these needs the one before.
#include <cstdio>
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <algorithm>
#include <cstdlib>
#include <vector>

#include <absl/cleanup/cleanup.h>
#include <absl/strings/strip.h>

#include "base/status.h"
#include "engine/codecs/codec_error.h"

namespace fenc {
namespace {

constexpr int kQuality = 95;
constexpr int kExifMarker = JPEG_APP0 + 1;
constexpr int kMaxMarkerBytes = 0xFFFF;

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
      case JWRN_ADOBE_XFORM:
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

// Editors follow Photoshop in storing CMYK inverted: 255 is no ink.
void InkToRgb(const std::vector<uint8_t>& inks, uint8_t* rgb) {
  for (size_t pixel = 0; pixel < inks.size(); pixel += 4) {
    for (int ink = 0; ink < 3; ++ink) *rgb++ = (inks[pixel + ink] * inks[pixel + 3] + 127) / 255;
  }
}

// Its methods throw CodecError.
class Decoder {
 public:
  Decoder() { jpeg_create_decompress(&jpeg_); }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() { jpeg_destroy_decompress(&jpeg_); }

  bool is_cmyk() const { return jpeg_.out_color_space == JCS_CMYK; }
  bool skipped_stray_bytes() const { return errors_.stray_bytes; }

  ImageHeader ReadHeader(std::string_view file, bool wants_orientation) {
    jpeg_mem_src(&jpeg_, reinterpret_cast<const uint8_t*>(file.data()), file.size());
    if (wants_orientation) jpeg_save_markers(&jpeg_, kExifMarker, kMaxMarkerBytes);
    jpeg_read_header(&jpeg_, TRUE);
    if (jpeg_.out_color_space == JCS_UNKNOWN) {
      throw CodecError(absl::StrCat("unsupported JPEG: it has ", jpeg_.num_components,
                                    " channels; save it as RGB"));
    }
    ImageHeader header{.height = jpeg_.image_height,
                       .width = jpeg_.image_width,
                       .channels = jpeg_.out_color_space == JCS_GRAYSCALE ? 1 : 3};
    for (const auto* marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (!absl::ConsumePrefix(&data, kExifPrefix)) continue;
      header.orientation = ExifOrientation(data);
      break;
    }
    return header;
  }

  // `pixels` has room for the whole picture. Outside `box`, the data is read but not transformed.
  void ReadPixels(int channels, const PixelBox& box, uint8_t* pixels) {
    if (!is_cmyk() && channels == 3) jpeg_.out_color_space = JCS_RGB;
    jpeg_start_decompress(&jpeg_);
    const size_t pitch = size_t{jpeg_.output_width} * channels;
    JDIMENSION left = box.left;
    JDIMENSION width = box.right - box.left;
    jpeg_crop_scanline(&jpeg_, &left, &width);  // It widens them to whole blocks.
    std::vector<uint8_t> inks(is_cmyk() ? size_t{width} * 4 : 0);
    const auto read_until = [&](JDIMENSION bottom) {
      while (jpeg_.output_scanline < bottom) {
        uint8_t* target = pixels + jpeg_.output_scanline * pitch + size_t{left} * channels;
        JSAMPROW row = is_cmyk() ? inks.data() : target;
        jpeg_read_scanlines(&jpeg_, &row, 1);
        InkToRgb(inks, target);
      }
    };
    const auto skip_until = [&](JDIMENSION row) {
      if (row > jpeg_.output_scanline) jpeg_skip_scanlines(&jpeg_, row - jpeg_.output_scanline);
    };
    skip_until(box.top);
    read_until(box.bottom);
    // Skipping to the very end would leave the rest unread, and much damage shows only there.
    skip_until(jpeg_.output_height - 1);
    read_until(jpeg_.output_height);
    jpeg_finish_decompress(&jpeg_);
  }

 private:
  ErrorHandler errors_;
  jpeg_decompress_struct jpeg_ = {.err = &errors_};
};

PixelBox AllOf(const ImageHeader& header) {
  return {0, static_cast<int32_t>(header.height), 0, static_cast<int32_t>(header.width)};
}

}  // namespace

absl::StatusOr<Image> DecodeJpeg(std::string_view file, const HeaderCheck& check,
                                 Notes& notes) try {
  Decoder decoder;
  const ImageHeader header = decoder.ReadHeader(file, /*wants_orientation=*/true);
  FENC_RETURN_IF_ERROR(check(header));
  Image image(header);
  decoder.ReadPixels(header.channels, AllOf(header), image.row(0));
  if (decoder.is_cmyk()) notes.emplace_back("converted CMYK to RGB with no colour profile");
  if (decoder.skipped_stray_bytes())
    notes.emplace_back("skipped stray bytes; the picture may be damaged");
  return image;
} catch (const CodecError& error) {
  return Invalid(error.what());
}

absl::Status DecodeJpegToRgb(const ImageFile& file, const PixelBox& wanted, uint8_t* rgb) try {
  Decoder decoder;
  const ImageHeader header = decoder.ReadHeader(file.bytes, /*wants_orientation=*/false);
  if (header.height != file.height || header.width != file.width) return Invalid(kChangedImage);
  // libjpeg interpolates colour as if the picture ended where the crop does, and not at all across
  // four columns or fewer. With this margin neither changes a wanted pixel.
  constexpr int32_t kMargin = 6;
  const PixelBox box{wanted.top, wanted.bottom, std::max(wanted.left - kMargin, 0),
                     std::min(wanted.right + kMargin, file.width)};
  decoder.ReadPixels(3, file.is_plain_jpeg ? box : AllOf(header), rgb);
  return absl::OkStatus();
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

}  // namespace fenc
