// The structure of the three formats, from ITU-T T.81 annex B, the PNG specification's section 5,
// and RFC 9649. The libraries' own header readers stop at the pixels, and so cannot tell that a
// file is cut short. A GPU's decoder would not notice either.

#include <algorithm>
#include <optional>

#include <absl/strings/match.h>
#include <absl/strings/strip.h>
#include <webp/decode.h>

#include "base/status.h"
#include "engine/codecs/codec_error.h"
#include "engine/codecs/image_file.h"

namespace fenc {
namespace {

// JPEG's own limit. A filter's tables grow with the side, however thin the picture.
constexpr int64_t kMaxSide = 65'535;

uint32_t BigEndian(std::string_view bytes, size_t at, size_t size) {
  uint32_t value = 0;
  for (const char byte : bytes.substr(at, size)) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

uint32_t LittleEndian32(std::string_view bytes, size_t at) {
  return __builtin_bswap32(BigEndian(bytes, at, 4));
}

// What the three readers find.
struct Found {
  ImageFile file;
  int64_t height = 0;
  int64_t width = 0;
  std::optional<std::string_view> exif;
};

class JpegReader {
 public:
  explicit JpegReader(std::string_view bytes) : rest_(bytes.substr(2)) {}

  absl::StatusOr<Found> Read() {
    found_.file.scans = 0;
    for (std::optional<int> marker = NextMarker(); marker != kEndOfImage; marker = NextMarker()) {
      if (!marker || rest_.size() < 2) return Invalid(kTruncatedImage);
      if (marker == kStartOfImage) return Damaged("it starts again before its end");
      const size_t length = BigEndian(rest_, 0, 2);
      if (length < 2) return Damaged("a segment has no length");
      if (length > rest_.size()) return Invalid(kTruncatedImage);
      FENC_RETURN_IF_ERROR(ReadSegment(*marker, rest_.substr(2, length - 2)));
      rest_.remove_prefix(length);
    }
    if (found_.file.scans == 0) return Damaged("it has no pixels");
    found_.file.is_plain_jpeg = is_plain_ && found_.file.scans == 1 && has_huffman_tables_;
    return found_;
  }

 private:
  static constexpr int kBaselineFrame = 0xC0;
  static constexpr int kHuffmanTables = 0xC4;
  static constexpr int kArithmeticTables = 0xCC;
  static constexpr int kStartOfImage = 0xD8;
  static constexpr int kEndOfImage = 0xD9;
  static constexpr int kStartOfScan = 0xDA;
  static constexpr int kRestartInterval = 0xDD;
  static constexpr int kExif = 0xE1;
  static constexpr int kAdobe = 0xEE;

  static absl::Status Damaged(const char* how) { return Invalid("damaged JPEG: ", how); }

  // Passes over compressed data, in which 0xFF is followed by 0 or by the number of a restart.
  std::optional<int> NextMarker() {
    for (size_t at = rest_.find('\xFF'); at != rest_.npos && at + 1 < rest_.size();
         at = rest_.find('\xFF', at + 1)) {
      const int code = static_cast<uint8_t>(rest_[at + 1]);
      const bool is_restart = (code & ~7) == 0xD0;
      if (is_restart) is_plain_ &= restarts_ && code % 8 == found_.file.restarts++ % 8;
      if (code == 1) is_plain_ = false;  // A marker with no segment, which no encoder writes.
      if (code <= 1 || code == 0xFF || is_restart) continue;
      is_plain_ &= found_.file.scans > 0 ? code == kEndOfImage : at == 0;
      found_.file.scan = rest_.substr(0, at);
      rest_.remove_prefix(at + 2);
      return code;
    }
    return std::nullopt;
  }

  absl::Status ReadSegment(int marker, std::string_view data) {
    if (marker == kHuffmanTables) {
      has_huffman_tables_ = true;
    } else if ((marker & ~15) == kBaselineFrame && marker != kArithmeticTables) {
      return ReadFrame(marker, data);
    } else if (marker == kStartOfScan) {
      if (components_ == 0) return Damaged("its pixels come before its size");
      is_plain_ &= BigEndian(data, 0, 1) == components_;
      if (++found_.file.scans > kMaxJpegScans)
        return Invalid("the JPEG has more than ", kMaxJpegScans, " scans; save it again");
    } else if (marker == kRestartInterval) {
      restarts_ = BigEndian(data, 0, 2) > 0;
    } else if (marker == kExif && !found_.exif && absl::ConsumePrefix(&data, kExifPrefix)) {
      found_.exif = data;
    } else if (marker == kAdobe && data.starts_with("Adobe")) {
      constexpr size_t kTransform = 11;
      is_plain_ &= data.size() > kTransform && data[kTransform] == 1;  // YCbCr.
    }
    return absl::OkStatus();
  }

  // Its precision, height, width and number of components, and then three bytes for each of those.
  absl::Status ReadFrame(int marker, std::string_view data) {
    if (components_ > 0) return Damaged("it gives its size twice");
    components_ = data.size() > 5 ? BigEndian(data, 5, 1) : 0;
    if (components_ == 0 || data.size() != 6 + 3 * components_)
      return Damaged("its frame header has the wrong length");
    if (const uint32_t bits = BigEndian(data, 0, 1); bits != 8)
      return Invalid("unsupported JPEG: it has ", bits, " bits a sample; save it with 8");
    found_.height = BigEndian(data, 1, 2);
    found_.width = BigEndian(data, 3, 2);
    // Each is a component's number, and then its horizontal and vertical sampling.
    const auto is = [&](size_t component, uint32_t number_and_sampling) {
      return BigEndian(data, 6 + 3 * component, 2) == number_and_sampling;
    };
    const bool is_ycbcr = components_ == 3 && (is(0, 0x111) || is(0, 0x121) || is(0, 0x122)) &&
                          is(1, 0x211) && is(2, 0x311);
    is_plain_ &= marker == kBaselineFrame && (is_ycbcr || (components_ == 1 && is(0, 0x111)));
    return absl::OkStatus();
  }

  std::string_view rest_;
  Found found_{{.format = ImageFormat::kJpeg}};
  uint32_t components_ = 0;
  bool is_plain_ = true;
  bool has_huffman_tables_ = false;  // The frames of Motion JPEG leave them out.
  bool restarts_ = false;
};

// After the signature, each chunk is a length, a name, its data and a checksum.
absl::StatusOr<Found> ReadPng(std::string_view bytes) {
  constexpr size_t kAroundData = 12;
  Found found{{.format = ImageFormat::kPng}};
  for (size_t at = 8; at + kAroundData <= bytes.size();) {
    const size_t length = BigEndian(bytes, at, 4);
    if (length > bytes.size() - at - kAroundData) break;
    const std::string_view name = bytes.substr(at + 4, 4);
    const std::string_view data = bytes.substr(at + 8, length);
    if (at == 8) {
      if (name != "IHDR" || length != 13) return Invalid("damaged PNG: it has no header");
      found.width = BigEndian(data, 0, 4);
      found.height = BigEndian(data, 4, 4);
    }
    if (name == "eXIf" && !found.exif) found.exif = data;
    if (name == "IEND") return found;
    at += kAroundData + length;
  }
  return Invalid(kTruncatedImage);
}

// After "RIFF", a length and "WEBP", each chunk is a name, a length, and its data padded to even.
absl::StatusOr<Found> ReadWebp(std::string_view bytes) {
  const size_t end = size_t{8} + LittleEndian32(bytes, 4);
  if (end > bytes.size()) return Invalid(kTruncatedImage);
  WebPBitstreamFeatures features{};
  if (WebPGetFeatures(reinterpret_cast<const uint8_t*>(bytes.data()), end, &features) !=
      VP8_STATUS_OK)
    return Invalid("damaged WebP: its header cannot be read");
  if (features.has_animation != 0) return Invalid("it is an animated WebP; send one of its frames");
  Found found{{.format = ImageFormat::kWebp}, features.height, features.width};
  for (size_t at = 12; at + 8 <= end && !found.exif;) {
    const size_t length = LittleEndian32(bytes, at + 4);
    if (bytes.substr(at, 4) == "EXIF")
      found.exif = absl::StripPrefix(bytes.substr(at + 8, length), kExifPrefix);
    at += 8 + length + length % 2;
  }
  return found;
}

absl::StatusOr<Found> ReadAny(std::string_view bytes) {
  if (bytes.empty()) return Invalid("it is empty");
  if (bytes.starts_with("\xFF\xD8")) return JpegReader(bytes).Read();
  if (bytes.starts_with("\x89PNG")) return ReadPng(bytes);
  if (bytes.starts_with("RIFF") && bytes.size() >= 12 && bytes.substr(8, 4) == "WEBP")
    return ReadWebp(bytes);
  return Invalid("it is ", DescribeOtherFile(bytes), ", not the bytes of a JPEG, PNG or WebP file");
}

}  // namespace

std::string_view DescribeOtherFile(std::string_view bytes) {
  const std::string_view start = bytes.substr(0, 12);
  if (absl::StrContains(start, "ftyp")) return "HEIC, AVIF or a video";
  if (start.ends_with("WEBP")) return "WebP";
  if (start.starts_with("GIF8")) return "GIF";
  if (start.starts_with("II*") || start.starts_with({"MM\0*", 4})) return "TIFF";
  if (start.starts_with("BM")) return "BMP";
  // The first bytes of a JPEG, a PNG and a WebP in base64.
  if (start.starts_with("/9j/") || start.starts_with("iVBOR") || start.starts_with("UklGR") ||
      start.starts_with("data:"))
    return "base64 text";
  return "some other kind of file";
}

absl::StatusOr<ImageFile> ReadImageFile(std::string_view bytes, bool wants_orientation) {
  FENC_ASSIGN_OR_RETURN(Found found, ReadAny(bytes));
  if (found.width == 0 || found.height == 0)
    return Invalid("its size is ", found.width, " x ", found.height, ", which has no pixels");
  if (std::max(found.width, found.height) > kMaxSide ||
      found.width * found.height > kMaxImagePixels) {
    return Invalid("its size is ", found.width, " x ", found.height, "; the limit is ",
                   kMaxImagePixels, " pixels, and ", kMaxSide, " on a side");
  }
  found.file.bytes = bytes;
  found.file.height = static_cast<int32_t>(found.height);
  found.file.width = static_cast<int32_t>(found.width);
  if (wants_orientation && found.exif) found.file.orientation = ExifOrientation(*found.exif);
  return found.file;
}

}  // namespace fenc
