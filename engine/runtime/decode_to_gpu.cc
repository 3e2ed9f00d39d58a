#include "engine/runtime/decode_to_gpu.h"

#include <algorithm>

#include <absl/functional/any_invocable.h>

#include "base/checked.h"
#include "base/status.h"
#include "engine/codecs/pack_jpeg_scan.h"
#include "engine/runtime/host_pool.h"

namespace fenc {
namespace {

using Positions = std::span<const size_t>;

int64_t PixelsOf(Positions positions, std::span<const GpuPicture> pictures) {
  int64_t pixels = 0;
  for (const size_t i : positions) pixels += pictures[i].file->pixels();
  return pixels;
}

class Decoding {
 public:
  Decoding(std::span<const GpuPicture> pictures, PixelForm form, const Backends& backends,
           int cores)
      : pictures_(pictures),
        form_(form),
        cpu_(*backends.cpu),
        gpu_(*backends.cuda),
        cores_(cores),
        statuses_(pictures.size()),
        outcomes_(pictures.size()) {}

  std::vector<absl::Status> Run(absl::FunctionRef<void()> meanwhile) {
    std::vector<size_t> for_gpu;
    std::vector<size_t> for_cpu;
    for (size_t i = 0; i < pictures_.size(); ++i) {
      const bool may = pictures_[i].gpu_may_decode;
      if (may && decoder_ == nullptr) decoder_ = gpu_.jpeg_decoder().value_or(nullptr);
      (may && decoder_ != nullptr ? for_gpu : for_cpu).push_back(i);
    }
    const int parts =
        for_gpu.empty() ? 0 : decoder_->PartsFor(std::ssize(for_gpu), PixelsOf(for_gpu, pictures_));
    const int checks =
        static_cast<int>(std::min(CeilDiv(std::ssize(for_gpu), kFilesInCheck), kMaxChecks));
    if (for_cpu.empty() && parts > 0 && decoder_->is_hardware())
      for_cpu = TakeHostShare(for_gpu, pictures_, cores_ - parts - checks);
    const auto part = [&](Share share) {
      const auto [first, end] = share.Of(std::ssize(for_gpu));
      return Positions(for_gpu).subspan(first, end - first);
    };

    if (parts == 1 && for_gpu.size() <= kFewFiles) {
      tasks_.emplace_back([&] {
        Check(for_gpu, [&] {
          meanwhile();
          DecodeOnGpu(for_gpu);
        });
      });
    } else {
      for (int i = 0; i < parts; ++i)
        tasks_.emplace_back([&, i] { DecodeOnGpu(part({i, parts})); });
      for (int i = 0; i < checks; ++i)
        tasks_.emplace_back([&, i] { Check(part({i, checks}), [] {}); });
      tasks_.emplace_back(meanwhile);
    }
    RunTasksAndDecodeOnCpu(for_cpu);

    // nvJPEG does not say what is wrong with a file. libjpeg does, or decodes it after all.
    gpu_.image_files().decoded += static_cast<int64_t>(std::erase_if(
        for_gpu, [&](size_t i) { return outcomes_[i].decoded && outcomes_[i].is_whole; }));
    RunTasksAndDecodeOnCpu(for_gpu);
    gpu_.image_files().passed_on += std::ranges::count_if(
        decoder_ != nullptr ? for_gpu : for_cpu,
        [&](size_t i) { return pictures_[i].gpu_may_decode && statuses_[i].ok(); });
    return std::move(statuses_);
  }

 private:
  // Two threads lay out files for checking faster than the GPU decodes them.
  static constexpr int64_t kMaxChecks = 2;
  static constexpr int kFilesInCheck = 8;
  // These are laid out in less time than it takes to wake another thread.
  static constexpr size_t kFewFiles = 3;

  struct Outcome {
    bool decoded = false;
    bool is_whole = false;
  };

  void RunTasksAndDecodeOnCpu(Positions positions) {
    for (const size_t i : positions)
      tasks_.emplace_back([this, i] { statuses_[i] = DecodeOnCpu(pictures_[i]); });
    if (cores_ > 1 && !tasks_.empty()) {
      cpu_.RunShares(static_cast<int>(tasks_.size()), [&](Share share) { tasks_[share.index](); });
    } else {
      for (auto& task : tasks_) task();
    }
    tasks_.clear();
  }

  absl::StatusOr<HostBuffer> BorrowStaging(int64_t bytes) const {
    const std::optional<HostBuffer> pinned = gpu_.BorrowPinned(bytes);
    return pinned ? *pinned : BorrowHostMemory(bytes);
  }

  std::vector<JpegDecoder::File> FilesAt(Positions positions) const {
    std::vector<JpegDecoder::File> files;
    for (const size_t i : positions) files.push_back({pictures_[i].file, pictures_[i].pixels});
    return files;
  }

  // A batch fails as a whole, so its halves are tried.
  void DecodeOnGpu(Positions positions) {
    if (positions.empty() || decoder_->Decode(FilesAt(positions))) {
      for (const size_t i : positions) outcomes_[i].decoded = true;
    } else if (positions.size() > 1) {
      DecodeOnGpu(positions.first(positions.size() / 2));
      DecodeOnGpu(positions.subspan(positions.size() / 2));
    }
  }

  void Check(Positions positions, absl::FunctionRef<void()> meanwhile) {
    int64_t bytes = 0;
    for (const size_t i : positions) bytes += PackedScanBytes(*pictures_[i].file);
    const absl::StatusOr<HostBuffer> staging = BorrowStaging(bytes);
    if (positions.empty() || !staging.ok()) return meanwhile();
    const std::vector<bool> are_whole = decoder_->Check(FilesAt(positions), staging->data(),
                                                        pictures_[positions[0]].scan, meanwhile);
    for (size_t i = 0; i < positions.size(); ++i) outcomes_[positions[i]].is_whole = are_whole[i];
  }

  absl::Status DecodeOnCpu(const GpuPicture& picture) const {
    const int64_t pitch = int64_t{picture.file->width} * form_.channels;
    FENC_ASSIGN_OR_RETURN(const HostBuffer pixels, BorrowStaging(picture.file->height * pitch));
    FENC_RETURN_IF_ERROR(
        DecodeImageFile(*picture.file, form_, picture.wanted, pixels.data<uint8_t>()));
    ++cpu_.image_files().decoded;
    const int64_t first = picture.wanted.top * pitch;
    return gpu_.Copy(picture.pixels + first, pixels.data() + first,
                     picture.wanted.bottom * pitch - first);
  }

  const std::span<const GpuPicture> pictures_;
  const PixelForm form_;
  Backend& cpu_;
  Backend& gpu_;
  const int cores_;
  JpegDecoder* decoder_ = nullptr;
  std::vector<absl::AnyInvocable<void()>> tasks_;
  std::vector<absl::Status> statuses_;
  std::vector<Outcome> outcomes_;
};

}  // namespace

std::vector<absl::Status> DecodeToGpu(std::span<const GpuPicture> pictures, PixelForm form,
                                      const Backends& backends, int cores,
                                      absl::FunctionRef<void()> meanwhile) {
  return Decoding(pictures, form, backends, cores).Run(meanwhile);
}

std::vector<size_t> TakeHostShare(std::vector<size_t>& batch, std::span<const GpuPicture> pictures,
                                  int cores) {
  // An H100's decoders do the work of this many busy cores. Those of other GPUs are slower.
  constexpr int kCoresOfHardware = 48;
  if (cores <= 0) return {};
  const int64_t for_core = PixelsOf(batch, pictures) / (kCoresOfHardware + cores);
  std::vector<size_t> share;
  int64_t room = 0;  // That the last core has left.
  std::erase_if(batch, [&](size_t i) {
    const int64_t size = pictures[i].file->pixels();
    if (size > room && size <= for_core && cores > 0) {
      --cores;
      room = for_core;
    }
    if (size > room) return false;
    room -= size;
    share.push_back(i);
    return true;
  });
  return share;
}

}  // namespace fenc
