// A GPU's JPEG decoders, the check of the data that they are given, and the host's share of it.

// clang-format off: each of these needs the one before.
#include <cstdio>
#include <jpeglib.h>
// clang-format on

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "engine/codecs/jpeg_codec.h"
#include "engine/codecs/pack_jpeg_scan.h"
#include "engine/runtime/decode_to_gpu.h"
#include "kernels/core/jpeg_scan.h"
#include "tests/support/graph_test.h"

namespace fenc {
namespace {

// The pieces one after another, each from where the last ended.
bool IsWholeOnCpu(const ImageFile& file) {
  const HostBuffer packed = HostBuffer::Allocate(PackedScanBytes(file)).value();
  if (!PackJpegScan(file, packed.data())) return false;
  const JpegScan& scan = *packed.data<JpegScan>();
  std::vector<ScanMove> moves(JpegScan::kListedMoves);
  for (int i = 0; i < JpegScan::kListedMoves; ++i) moves[i] = scan.ListedMove(i);
  ScanPlace at{};
  for (int32_t piece = 0, mcus = 0; piece < kScanPieces; ++piece) {
    const ScanWalk walk = scan.Walk(at, scan.StartOf(piece + 1), moves.data());
    if (!walk.Follows(mcus)) return false;
    at = walk.end;
    mcus += walk.mcus;
  }
  return true;
}

// Empty if it finds none.
std::string FaultThatLibjpegFinds(const std::string& file) {
  Notes notes;
  const absl::StatusOr<Image> image =
      DecodeJpeg(file, [](auto&) { return absl::OkStatus(); }, notes);
  return notes.empty() ? std::string(image.status().message()) : notes[0];
}

class JpegScanTest : public TargetTest {
 protected:
  // Bands with some noise, or none, in each of the forms that a GPU takes.
  std::string RandomJpeg() {
    jpeg_error_mgr errors{};
    jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    uint8_t* bytes = nullptr;
    unsigned long size = 0;  // NOLINT(google-runtime-int): libjpeg's type.
    jpeg_create_compress(&jpeg);
    jpeg_mem_dest(&jpeg, &bytes, &size);
    jpeg.image_height = Uniform(1, 150);
    jpeg.image_width = Uniform(1, 200);
    const int64_t form = Uniform(0, 3);
    jpeg.input_components = form == 0 ? 1 : 3;
    jpeg.in_color_space = form == 0 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(&jpeg);
    jpeg_set_quality(&jpeg, static_cast<int>(Uniform(5, 100)), TRUE);
    jpeg.comp_info[0].h_samp_factor = form >= 2 ? 2 : 1;
    jpeg.comp_info[0].v_samp_factor = form == 3 ? 2 : 1;
    jpeg.optimize_coding = Uniform(0, 1) == 0 ? TRUE : FALSE;
    jpeg.restart_interval = Uniform(0, 1) * Uniform(1, 12);
    jpeg_start_compress(&jpeg, TRUE);
    const int64_t noise = Uniform(0, 2) * Uniform(0, 40);
    std::vector<uint8_t> row(size_t{jpeg.image_width} * jpeg.input_components);
    while (jpeg.next_scanline < jpeg.image_height) {
      for (size_t i = 0; i < row.size(); ++i) row[i] = i / 70 * (i % 3 + 9) + Uniform(0, noise);
      JSAMPROW start = row.data();
      jpeg_write_scanlines(&jpeg, &start, 1);
    }
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    std::string file(reinterpret_cast<const char*>(bytes), size);
    std::free(bytes);
    return file;
  }

  // Its end marker stays, so that only the data can tell.
  std::string Damage(std::string file) {
    const int64_t scan = ReadImageFile(file, false)->scan.data() - file.data();
    const int64_t at = Uniform(scan, std::ssize(file) - 3);
    const int64_t rest = std::ssize(file) - 2 - at;
    const int64_t some = Uniform(1, std::min<int64_t>(rest, 40));
    switch (Uniform(0, 5)) {
      case 0:
        return file.erase(at, rest);
      case 1:
        return file.erase(at, some);
      case 2:
        return file.replace(at, some, some, '\0');
      case 3:
        return file.insert(at, some, 'x');
      case 4:
        file[file.find("\xFF\xC0") + 5] = 1;  // 256 more rows.
        return file;
      default:
        reinterpret_cast<uint8_t&>(file[Uniform(2, at)]) ^= 1U << Uniform(0, 7);
        return file;
    }
  }

  // In one launch. Files that a GPU would not be given are not whole.
  static std::vector<bool> AreWhole(const std::vector<std::string>& files) {
    std::vector<ImageFile> plain;
    std::vector<size_t> positions;
    int64_t bytes = 0;
    for (size_t i = 0; i < files.size(); ++i) {
      const absl::StatusOr<ImageFile> file = ReadImageFile(files[i], false);
      if (!file.ok() || !file->is_plain_jpeg) continue;
      bytes += PackedScanBytes(plain.emplace_back(*file));
      positions.push_back(i);
    }
    std::vector<bool> are_whole(files.size());
    std::vector<JpegDecoder::File> list;
    for (size_t i = 0; i < plain.size(); ++i) {
      are_whole[positions[i]] = IsWholeOnCpu(plain[i]);
      list.push_back({&plain[i]});
    }
    if (GetParam().device == Device::kCpu) return are_whole;
    const auto gpu = MakeCudaBackend({.pool_bytes = 64 << 20, .pinned_bytes = 1 << 20}).value();
    const std::vector<bool> on_gpu = gpu->jpeg_decoder().value()->Check(
        list, HostBuffer::Allocate(bytes)->data(), gpu->Borrow(bytes).value().get(), [] {});
    for (size_t i = 0; i < plain.size(); ++i) are_whole[positions[i]] = on_gpu[i];
    return are_whole;
  }
};

TEST_P(JpegScanTest, WhatAnEncoderWritesIsWhole) {
  std::vector<std::string> files(200);
  for (std::string& file : files) file = RandomJpeg();
  EXPECT_THAT(AreWhole(files), testing::Each(true));
}

TEST_P(JpegScanTest, NothingIsWholeInWhichLibjpegFindsAFault) {
  std::vector<std::string> files;
  for (int i = 0; i < 150; ++i) {
    const std::string file = RandomJpeg();
    for (int way = 0; way < 8; ++way) files.push_back(Damage(file));
  }
  const std::vector<bool> are_whole = AreWhole(files);
  size_t faulty = 0;
  for (size_t i = 0; i < files.size(); ++i) {
    const std::string fault = FaultThatLibjpegFinds(files[i]);
    if (fault.empty()) continue;
    ++faulty;
    EXPECT_FALSE(are_whole[i]) << "file " << i << ": " << fault;
  }
  EXPECT_GT(faulty, files.size() / 2);
}

TEST_P(JpegScanTest, WithNoDecoderOnTheDeviceAFileCountsAsPassedOn) {
  const std::string bytes = RandomJpeg();
  const ImageFile file = ReadImageFile(bytes, false).value();
  std::vector<std::byte> pixels(file.pixels() * 3);
  const PixelBox whole{.bottom = file.height, .right = file.width};
  const GpuPicture pictures[] = {{&file, true, whole, pixels.data()},
                                 {&file, false, whole, pixels.data()}};
  const Backends two{MakeCpuBackend(), MakeCpuBackend()};
  EXPECT_THAT(DecodeToGpu(pictures, {}, two, 1, [] {}), testing::Each(absl::OkStatus()));
  EXPECT_EQ(two.cpu->image_files().decoded, 2);
  EXPECT_EQ(two.cuda->image_files().decoded, 0);
  EXPECT_EQ(two.cuda->image_files().passed_on, 1);
}

FENC_TEST_ON(JpegScanTest, EachDevice());

TEST(HostShareTest, CoresTakeOnlyWhatTheyFinishFirst) {
  const auto share_of = [](size_t files, int cores) {
    const ImageFile file{.height = 400, .width = 500};
    const std::vector<GpuPicture> images(files, {&file});
    std::vector<size_t> batch(files);
    std::iota(batch.begin(), batch.end(), 0);
    const std::vector<size_t> share = TakeHostShare(batch, images, cores);
    EXPECT_EQ(share.size() + batch.size(), files);
    EXPECT_EQ(std::ranges::find_first_of(batch, share), batch.end());
    return share.size();
  };
  EXPECT_EQ(share_of(8, 12), 0);
  EXPECT_EQ(share_of(256, 0), 0);
  EXPECT_EQ(share_of(256, 12), 4 * 12);
}

class GpuJpegTest : public TargetTest {};

TEST_P(GpuJpegTest, BothDecodersAreCloseToLibjpeg) {
  for (const bool use_hardware : {true, false}) {
    const auto gpu =
        MakeCudaBackend({.pool_bytes = 1 << 20, .use_jpeg_hardware = use_hardware}).value();
    JpegDecoder& decoder = *gpu->jpeg_decoder().value();
    EXPECT_TRUE(use_hardware || !decoder.is_hardware());
    const Image image({.height = 203, .width = 301, .channels = 3});
    const int64_t bytes = image.header().height * static_cast<int64_t>(image.header().row_bytes());
    for (int64_t i = 0; i < bytes; ++i)
      image.row(0)[i] = i / 3 % 301 / 20 * (i % 3 + 5) + Uniform(0, 60);
    const std::string file = EncodeJpeg(image).value();
    Notes notes;
    const Image expected = DecodeJpeg(file, [](auto&) { return absl::OkStatus(); }, notes).value();

    const DeviceMemory pixels = gpu->Borrow(bytes).value();
    const ImageFile read = ReadImageFile(file, false).value();
    ASSERT_TRUE(decoder.Decode({{{&read, pixels.get()}}}));
    ASSERT_EQ(gpu->Copy(image.row(0), pixels.get(), bytes), absl::OkStatus());
    int largest_gap = 0;
    for (int64_t i = 0; i < bytes; ++i)
      largest_gap = std::max(largest_gap, std::abs(image.row(0)[i] - expected.row(0)[i]));
    EXPECT_LE(largest_gap, 3) << (decoder.is_hardware() ? "hardware" : "CUDA");
  }
}

FENC_TEST_ON(GpuJpegTest, std::vector{EachDevice().back()});

}  // namespace
}  // namespace fenc
