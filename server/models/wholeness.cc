#include "server/models/wholeness.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <thread>

#include <absl/strings/match.h>

#include "kernels/core/status_macros.h"
#include "server/graph/quote.h"
#include "server/onnx/digest.h"
#include "server/onnx/open_file.h"

namespace fenc {
namespace {

namespace fs = std::filesystem;

using File = ModelFiles::File;
using Duration = std::chrono::nanoseconds;

// An exporter writes a model within this long of its data.
constexpr Duration kOneExport = std::chrono::minutes(1);
constexpr int64_t kMostNeighbourBytes = 64 << 20;

// A clue that whole files can also give, so that it holds a load back but does not always stop it.
struct Doubt {
  std::string text;
  bool lasting = false;      // Time does not settle it, for as long as there is an alternative.
  std::string cure;          // What settles a lasting one, if the files are whole.
  bool holds_alone = false;  // It is waited out even when there is no alternative.
};

std::string NameOf(const fs::path& path) { return Quote(path.filename().string()); }

bool HasChecksum(const File& file) {
  return !file.ranges.empty() &&
         std::ranges::none_of(file.ranges, &std::string::empty, &DataRange::checksum);
}

std::vector<fs::path> Neighbours(const fs::path& file) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator it(file.has_parent_path() ? file.parent_path() : ".", error), end;
       !error && it != end; it.increment(error))
    paths.push_back(it->path());
  return paths;
}

// How long the files have been still. Copying tools fill a file such as ".tables.bin.x7Qa" or
// "tables.bin.partial" and then rename it, so those count too.
Duration TimeStill(const ModelFiles& files) {
  const auto now = std::chrono::system_clock::now();
  Duration still = Duration::max();
  for (const auto& [path, file] : files.files()) {
    for (const fs::path& other : Neighbours(path)) {
      if (!absl::StrContains(other.filename().string(), path.filename().string())) continue;
      // A file server's clock may be ahead.
      if (const auto stamp = FileStamp::Of(other))
        still = std::min<Duration>(still, std::chrono::abs(now - stamp->changed));
    }
  }
  return still;
}

// Whether another model may use the rest of the data file: through a hard link, or from beside it.
bool IsShared(const fs::path& data, const fs::path& model) {
  std::error_code error;
  if (fs::hard_link_count(data, error) > 1 && !error) return true;
  return std::ranges::any_of(Neighbours(model), [&](const fs::path& other) {
    if (other.filename() == model.filename() || other.filename().string().starts_with('.') ||
        !absl::EqualsIgnoreCase(other.extension().string(), ".onnx"))
      return false;
    const absl::StatusOr<HostBuffer> bytes = ModelFiles().ReadWhole(other, kMostNeighbourBytes);
    return bytes.ok() && absl::StrContains(std::string_view(bytes->data<char>(), bytes->size()),
                                           data.filename().string());
  });
}

// Padding is one byte repeated, or is no whole number of elements.
absl::StatusOr<bool> IsPadding(const OpenFile& open, const File& file, int64_t end) {
  int element_bytes = 0;
  for (const DataRange& range : file.ranges)
    element_bytes = std::gcd(element_bytes, range.element_bytes);
  if ((open.size() - end) % element_bytes != 0) return true;
  std::optional<char> first;
  bool repeated = true;
  FENC_RETURN_IF_ERROR(open.Read(end, open.size() - end, nullptr, [&](std::string_view piece) {
    if (!first) first = piece[0];
    repeated = repeated && piece.find_first_not_of(*first) == std::string_view::npos;
  }));
  return repeated;
}

// Data that goes on past the model's last tensor was probably written for another model.
absl::Status DoubtEnd(const OpenFile& open, const fs::path& path, const File& file,
                      const ModelFiles& files, std::vector<Doubt>& doubts) {
  int64_t end = 0;
  for (const DataRange& range : file.ranges) {
    if (range.offset > open.size() || range.length > open.size()) return absl::OkStatus();
    end = std::max(end, range.offset + range.length);
  }
  if (file.ranges.empty() || end >= open.size()) return absl::OkStatus();
  const auto& [model_path, model] = *std::ranges::find_if(files.files(), [](const auto& each) {
    return each.second.ranges.empty() && each.second.stamp;
  });
  if (IsShared(path, model_path)) return absl::OkStatus();
  FENC_ASSIGN_OR_RETURN(const bool is_padding, IsPadding(open, file, end));
  if (is_padding) return absl::OkStatus();
  doubts.push_back(
      {absl::StrCat(NameOf(path), " has ", open.size(), " bytes, but the model's data ends at ",
                    end, ", so the two may be of different generations"),
       /*lasting=*/std::chrono::abs(model.stamp->modified - file.stamp->modified) > kOneExport,
       "touch both",
       /*holds_alone=*/true});
  return absl::OkStatus();
}

// A download in parts sets the file's size first, and leaves holes until it is done. A whole file
// has them too if its writer or its file system stores zeros so.
absl::Status DoubtHoles(const OpenFile& open, const fs::path& path, const File& file,
                        std::vector<Doubt>& doubts) {
  bool has_hole = false;
  for (const DataRange& range :
       file.ranges.empty() ? std::vector{DataRange{0, open.size()}} : file.ranges) {
    if (range.offset >= open.size() || range.length == 0) continue;
    if (open.HasUnwrittenSpace(range.offset, range.length)) {
      return absl::AbortedError(absl::StrCat(
          NameOf(path), " has space that was set aside but never written; copy it again"));
    }
    has_hole |= open.HasHole(range.offset, range.length);
  }
  if (!has_hole) return absl::OkStatus();
  // A tool that has finished renames the file or sets its times, which moves the change time on.
  const bool abandoned =
      open.HasHole(open.size() - 1, 1) && file.stamp->changed == file.stamp->modified;
  doubts.push_back({NameOf(path) + " has holes, so its copy may be unfinished", abandoned,
                    "run \"touch -a\" on it"});
  return absl::OkStatus();
}

// Files that are replaced one by one do not belong together until the last has come.
void DoubtPair(const ModelFiles& files, const ModelFiles& served, std::vector<Doubt>& doubts) {
  std::vector<const fs::path*> changed;
  const fs::path* unchanged = nullptr;
  bool layout_moved = false;
  bool data_overwritten = false;
  for (const auto& [path, file] : files.files()) {
    if (HasChecksum(file)) continue;
    const auto before = served.files().find(path);
    const bool known = before != served.files().end() && before->second.stamp && file.stamp;
    if (known && before->second.stamp == file.stamp) {
      if (!layout_moved) unchanged = &path;
      layout_moved |= before->second.ranges != file.ranges;
    } else {
      changed.push_back(&path);
      data_overwritten = known && !file.ranges.empty() &&
                         before->second.stamp->IsSameFile(*file.stamp) &&
                         before->second.stamp->size == file.stamp->size;
    }
  }
  if (changed.empty() || unchanged == nullptr) return;
  // New values, written over the old in a model's only data file, need no new model.
  if (data_overwritten && files.files().size() == 2) return;
  doubts.push_back({absl::StrCat(NameOf(*changed[0]), " has changed but ", NameOf(*unchanged),
                                 " has not, so the two may be of different generations"),
                    /*lasting=*/layout_moved, "touch " + NameOf(*unchanged),
                    /*holds_alone=*/layout_moved});
}

absl::Status CheckNoWriter(const OpenFile& open, const fs::path& path) {
  if (!open.HasWriter()) return absl::OkStatus();
  return absl::AbortedError(NameOf(path) + " is still open for writing");
}

absl::StatusOr<std::string> Sha1OfRange(const OpenFile& open, int64_t offset, int64_t length) {
  Sha1 sha1;
  FENC_RETURN_IF_ERROR(
      open.Read(offset, length, nullptr, [&](std::string_view piece) { sha1.Add(piece); }));
  return sha1.Finish();
}

}  // namespace

absl::Status StillChanging() { return absl::AbortedError("its files were still changing"); }

absl::Status AwaitSettling(const ModelFiles& files, Duration settle) {
  const Duration age = std::chrono::system_clock::now() - files.LastChange();
  std::this_thread::sleep_for(std::min(settle, settle - age));
  return files.Changed() ? StillChanging() : absl::OkStatus();
}

absl::Status CheckNoWriter(const ModelFiles& files) {
  for (const auto& [path, file] : files.files()) {
    if (const auto open = OpenFile::Open(path); open.ok())
      FENC_RETURN_IF_ERROR(CheckNoWriter(*open, path));
  }
  return absl::OkStatus();
}

absl::Status VerifyChecksums(const ModelFiles& files) {
  for (const auto& [path, file] : files.files()) {
    if (std::ranges::all_of(file.ranges, &std::string::empty, &DataRange::checksum)) continue;
    FENC_ASSIGN_OR_RETURN(const OpenFile open, OpenFile::Open(path));
    FENC_ASSIGN_OR_RETURN(const std::string whole, Sha1OfRange(open, 0, open.size()));
    for (const DataRange& range : file.ranges) {
      if (range.checksum.empty() || range.checksum == whole) continue;
      // ONNX defines it as the file's digest, but the tensor's own proves as much.
      FENC_ASSIGN_OR_RETURN(const std::string own, Sha1OfRange(open, range.offset, range.length));
      if (range.checksum == own) continue;
      return Invalid(NameOf(path), " has the SHA-1 ", whole, ", but the model's checksum is ",
                     range.checksum, "; copy the model and its data again");
    }
  }
  return absl::OkStatus();
}

bool HasUncheckedData(const ModelFiles& files) {
  return std::ranges::any_of(files.files(), [](const auto& each) {
    return !each.second.ranges.empty() && !HasChecksum(each.second);
  });
}

bool IsSameModelAgain(const ModelFiles& files, const ModelFiles& served) {
  return HasUncheckedData(files) && files.Digest() == served.Digest() &&
         std::ranges::equal(files.files(), served.files(), [](const auto& a, const auto& b) {
           return a.first == b.first &&
                  (a.second.ranges.empty() || a.second.stamp == b.second.stamp);
         });
}

absl::Status CheckWhole(const ModelFiles& files, const Caution& caution,
                        std::vector<std::string>& warnings) {
  if (caution.served != nullptr && caution.served->Digest() == files.Digest())
    return absl::OkStatus();
  std::vector<Doubt> doubts;
  for (const auto& [path, file] : files.files()) {
    if (HasChecksum(file) || !file.stamp) continue;
    FENC_ASSIGN_OR_RETURN(const OpenFile open, OpenFile::Open(path));
    FENC_RETURN_IF_ERROR(CheckNoWriter(open, path));
    FENC_RETURN_IF_ERROR(DoubtHoles(open, path, file, doubts));
    FENC_RETURN_IF_ERROR(DoubtEnd(open, path, file, files, doubts));
  }
  if (caution.served != nullptr) DoubtPair(files, *caution.served, doubts);
  if (doubts.empty()) return absl::OkStatus();

  std::ranges::stable_partition(doubts, &Doubt::lasting);
  const bool recent = TimeStill(files) < caution.waits.patience;
  for (const Doubt& doubt : doubts) {
    if (doubt.lasting && caution.has_alternative) {
      return absl::AbortedError(absl::StrCat(doubt.text, "; if the files are whole, ", doubt.cure,
                                             ", or give the data a checksum"));
    }
    if (recent && (caution.has_alternative || doubt.holds_alone)) {
      return absl::AbortedError(
          absl::StrCat(doubt.text, "; it is used once its files have been still for ",
                       std::chrono::duration<double>(caution.waits.patience).count(),
                       " s, or at once if the data has a checksum"));
    }
    warnings.push_back(doubt.text);
  }
  return absl::OkStatus();
}

}  // namespace fenc
