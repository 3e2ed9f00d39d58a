// The segments are those of ITU-T T.81, annex B. ReadImageFile has seen that they lie end to end.

#include "engine/codecs/pack_jpeg_scan.h"

#include <bitset>
#include <cstring>
#include <span>

#include "base/checked.h"
#include "kernels/core/jpeg_scan.h"

namespace fenc {
namespace {

using Bytes = std::span<const uint8_t>;

// All that baseline has, and so perhaps all that a decoder has room for.
constexpr int kDcSymbols = 12;
constexpr int kAcSymbols = 162;

class HeaderReader {
 public:
  HeaderReader(const ImageFile& file, JpegScan& scan) : file_(file), scan_(scan) {}

  bool Read() {
    Bytes rest(reinterpret_cast<const uint8_t*>(file_.bytes.data()),
               file_.scan.data() - file_.bytes.data());
    for (rest = rest.subspan(2); !rest.empty();) {
      const size_t length = rest[2] << 8 | rest[3];
      if (!ReadSegment(rest[1], rest.subspan(4, length - 2))) return false;
      rest = rest.subspan(2 + length);
    }
    return true;
  }

 private:
  bool ReadSegment(int marker, Bytes data) {
    switch (marker) {
      case 0xC0:
        components_ = data.subspan(6);
        return true;
      case 0xC4:
        return ReadHuffmanTables(data);
      case 0xDA:
        return ReadScanHeader(data);
      case 0xDB:
        return ReadQuantisationTables(data);
      case 0xDD:
        if (data.size() != 2 || scan_.mcus_in_interval != 0) return false;
        scan_.mcus_in_interval = data[0] << 8 | data[1];
        return true;
      default:
        return (marker & 0xF0) == 0xE0 || marker == 0xFE;  // An application's, or a comment.
    }
  }

  // Each is its class and number, how many codes have each length, and their symbols.
  bool ReadHuffmanTables(Bytes data) {
    while (data.size() > kLongestCode && (data[0] & ~0x11) == 0) {
      const int index = (data[0] >> 4) * 2 + (data[0] & 1);
      HuffmanTable& table = scan_.tables[index];
      int32_t code = 0;
      int32_t symbols = 0;
      for (int length = 1; length <= kLongestCode; ++length, code *= 2) {
        table.offsets[length - 1] = symbols - code;
        symbols += data[length];
        code += data[length];
        if (code >= 1 << length) return false;
        table.limits[length - 1] = code << (kLongestCode - length);
      }
      data = data.subspan(1 + kLongestCode);
      table.is_dc = index < 2;
      if (has_huffman_[index] || symbols > (table.is_dc ? kDcSymbols : kAcSymbols) ||
          symbols > std::ssize(data))
        return false;
      std::copy_n(data.begin(), symbols, table.symbols.begin());
      data = data.subspan(symbols);
      if (table.is_dc && std::ranges::max(table.symbols) >= kDcSymbols) return false;
      has_huffman_.set(index);
    }
    return data.empty();
  }

  bool ReadQuantisationTables(Bytes data) {
    constexpr size_t kTableBytes = 1 + 64;
    for (; data.size() >= kTableBytes && data[0] < 4; data = data.subspan(kTableBytes))
      has_quantisation_.set(data[0]);
    return data.empty();
  }

  // The frame gave each component's number, sampling and quantisation table. This gives its number
  // and Huffman tables, and then the range of coefficients.
  bool ReadScanHeader(Bytes data) {
    const size_t count = components_.size() / 3;
    if (data.size() != 4 + 2 * count) return false;
    for (size_t i = 0; i < count; ++i) {
      const Bytes component = components_.subspan(3 * i, 3);
      const int tables = data[2 + 2 * i];
      if (data[1 + 2 * i] != component[0] || (tables & ~0x11) != 0 || !has_huffman_[tables >> 4] ||
          !has_huffman_[2 + (tables & 1)] || component[2] >= 4 || !has_quantisation_[component[2]])
        return false;
      for (int block = 0; block < (component[1] >> 4) * (component[1] & 15); ++block)
        scan_.tables_of_blocks |= (tables >> 4 | (tables & 1) << 1) << (2 * scan_.blocks_in_mcu++);
    }
    scan_.mcus = static_cast<int32_t>(CeilDiv(file_.width, int64_t{8} * (components_[1] >> 4)) *
                                      CeilDiv(file_.height, int64_t{8} * (components_[1] & 15)));
    if (scan_.mcus_in_interval == 0) scan_.mcus_in_interval = scan_.mcus;
    scan_.intervals = static_cast<int32_t>(CeilDiv(scan_.mcus, scan_.mcus_in_interval));
    return scan_.intervals == file_.restarts + 1 &&
           std::ranges::equal(data.last(3), std::array{0, 63, 0});
  }

  const ImageFile& file_;
  JpegScan& scan_;
  Bytes components_;
  std::bitset<JpegScan::kTables> has_huffman_;
  std::bitset<4> has_quantisation_;
};

}  // namespace

int64_t PackedScanBytes(const ImageFile& file) {
  constexpr int64_t kFixed = sizeof(JpegScan) + kScanBytesReadAhead + 16;
  return RoundUp(kFixed + int64_t{4} * (file.restarts + 1) + std::ssize(file.scan), 256);
}

bool PackJpegScan(const ImageFile& file, std::byte* packed) {
  auto* scan = new (packed) JpegScan{};
  if (!HeaderReader(file, *scan).Read()) return false;
  auto* const ends = reinterpret_cast<uint32_t*>(scan + 1);
  char* const start = reinterpret_cast<char*>(ends + scan->intervals);
  char* end = start;
  int32_t intervals = 0;
  const auto end_interval = [&] {
    ends[intervals] = static_cast<uint32_t>(8 * (end - start));
    const uint32_t begin = intervals == 0 ? 0 : ends[intervals - 1];
    return ends[intervals++] > begin;
  };
  for (std::string_view rest = file.scan;;) {
    const size_t at = rest.find('\xFF');
    end += rest.copy(end, at);
    if (at == rest.npos) break;
    if (at + 1 == rest.size() || rest[at + 1] == '\xFF') return false;  // Fill before a marker.
    if (rest[at + 1] == 0) {
      *end++ = '\xFF';
    } else if (!end_interval()) {
      return false;
    }
    rest.remove_prefix(at + 2);
  }
  std::memset(end, 0, kScanBytesReadAhead);
  return end_interval();
}

}  // namespace fenc
