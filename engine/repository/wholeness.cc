#include "engine/repository/wholeness.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <thread>

#include <absl/strings/match.h>

#include "base/open_file.h"
#include "base/quote.h"
#include "base/status.h"
#include "engine/onnx/import.h"

namespace fenc {
namespace {

namespace fs = std::filesystem;

using File = ModelFiles::File;
using Duration = std::chrono::nanoseconds;

// An exporter writes a model within this long of its data.
constexpr Duration kOneExport = std::chrono::minutes(1);
constexpr int64_t kMaxNeighbourBytes = 64 << 20;

// A clue that whole files can also give, so that it holds a load back but does not always stop it.
struct Doubt {
  std::string text;
  bool lasting = false;      // Time does not settle it, for as long as there is an alternative.
  std::string cure;          // What settles a lasting one, if the files are whole.
  bool holds_alone = false;  // It is waited out even when there is no alternative.
  bool fatal = false;        // With no alternative, the version fails once it has been waited out.
};

std::string NameOf(const fs::path& path) { return Quote(path.filename().string()); }

// Unlike ==, this overlooks a new owner or new permissions.
bool IsSameWriting(const std::optional<FileStamp>& a, const std::optional<FileStamp>& b) {
  return a && b && a->IsSameFile(*b) && a->size == b->size && a->modified == b->modified;
}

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

// The parts of `data` that another model uses. The data itself is not read.
std::vector<DataRange> RangesOf(const fs::path& model, const fs::path& data) {
  const absl::StatusOr<HostBuffer> bytes = ModelFiles().ReadWhole(model, kMaxNeighbourBytes);
  if (!bytes.ok() || !absl::StrContains(std::string_view(bytes->data<char>(), bytes->size()),
                                        data.filename().string()))
    return {};
  ModelFiles files([reads = 0](int64_t) mutable {
    return ++reads == 1 ? absl::OkStatus() : Invalid("only the model's own file is read");
  });
  ImportOnnx(model, files).IgnoreError();
  const auto found = files.files().find(data);
  return found != files.files().end() ? found->second.ranges : std::vector<DataRange>{};
}

// Whether another model may use the data past `end`: through a hard link, or from beside it. One
// with a tensor that lies across `end` is another generation, and not a sharer.
bool IsShared(const fs::path& data, const fs::path& model, int64_t end) {
  std::error_code error;
  if (fs::hard_link_count(data, error) > 1 && !error) return true;
  return std::ranges::any_of(Neighbours(model), [&](const fs::path& other) {
    if (other.filename() == model.filename() || other.filename().string().starts_with('.') ||
        !absl::EqualsIgnoreCase(other.extension().string(), ".onnx"))
      return false;
    bool reaches_further = false;
    for (const DataRange& range : RangesOf(other, data)) {
      if (range.offset < end && range.length > end - range.offset) return false;
      reaches_further |= range.offset >= end;
    }
    return reaches_further;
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
  const auto model = std::ranges::find_if(files.files(), [](const auto& each) {
    return each.second.ranges.empty() && each.second.stamp;
  });
  // There is none if the .onnx file holds its own external data.
  if (model == files.files().end() || IsShared(path, model->first, end)) return absl::OkStatus();
  FENC_ASSIGN_OR_RETURN(const bool is_padding, IsPadding(open, file, end));
  if (is_padding) return absl::OkStatus();
  doubts.push_back({.text = absl::StrCat(NameOf(path), " has ", open.size(),
                                         " bytes, but the model's data ends at ", end,
                                         ", so the two may be of different generations"),
                    .lasting = true,
                    .cure = absl::StrCat("run \"truncate -s ", end, "\" on it"),
                    .holds_alone = true,
                    .fatal = std::chrono::abs(model->second.stamp->modified -
                                              file.stamp->modified) > kOneExport});
  return absl::OkStatus();
}

// A download in parts sets the file's size first, and leaves holes or unwritten space until it is
// done. A whole file has them too if its writer or its file system stores zeros so.
void DoubtHoles(const OpenFile& open, const fs::path& path, const File& file,
                std::vector<Doubt>& doubts) {
  bool has_hole = false;
  bool has_unwritten = false;
  for (const DataRange& range :
       file.ranges.empty() ? std::vector{DataRange{0, open.size()}} : file.ranges) {
    if (range.offset >= open.size() || range.length == 0) continue;
    has_unwritten |= open.HasUnwrittenSpace(range.offset, range.length);
    has_hole |= open.HasHole(range.offset, range.length);
  }
  if (!has_hole && !has_unwritten) return;
  // Most tools rename a finished file or set its times, which moves the change time on.
  const bool abandoned = file.stamp->changed == file.stamp->modified;
  const char* clue =
      has_unwritten ? " has space that was set aside but never written" : " has holes";
  doubts.push_back({.text = absl::StrCat(NameOf(path), clue, ", so its copy may be unfinished"),
                    .lasting = abandoned,
                    .cure = "run \"touch -a\" on it",
                    .holds_alone = abandoned});
}

// Files that are replaced one by one do not belong together until the last has come.
void DoubtPair(const ModelFiles& files, const ModelFiles& served, std::vector<Doubt>& doubts) {
  std::vector<const fs::path*> changed;
  const fs::path* unchanged = nullptr;
  bool layout_moved = false;
  const auto stamp_before = [&](const fs::path& path) {
    const auto before = served.files().find(path);
    return before != served.files().end() ? before->second.stamp : std::nullopt;
  };
  // A copy in place may keep the size and the modification time. Only the change time shows it
  // then.
  const bool times_kept = std::ranges::all_of(files.files(), [&](const auto& each) {
    return IsSameWriting(stamp_before(each.first), each.second.stamp);
  });
  for (const auto& [path, file] : files.files()) {
    if (HasChecksum(file)) continue;
    const std::optional<FileStamp> before = stamp_before(path);
    if (times_kept ? before == file.stamp : IsSameWriting(before, file.stamp)) {
      if (!layout_moved) unchanged = &path;
      layout_moved |= served.files().at(path).ranges != file.ranges;
    } else {
      changed.push_back(&path);
    }
  }
  if (changed.empty() || unchanged == nullptr) return;
  doubts.push_back({absl::StrCat(NameOf(*changed[0]), " has changed but ", NameOf(*unchanged),
                                 " has not, so the two may be of different generations"),
                    /*lasting=*/layout_moved, "touch " + NameOf(*unchanged),
                    /*holds_alone=*/layout_moved});
}

absl::Status CheckNoWriter(const OpenFile& open, const fs::path& path) {
  if (!open.HasWriter()) return absl::OkStatus();
  return absl::AbortedError(NameOf(path) + " is still open for writing");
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

bool HasUncheckedData(const ModelFiles& files) {
  return std::ranges::any_of(files.files(), [](const auto& each) {
    return !each.second.ranges.empty() && !HasChecksum(each.second);
  });
}

bool IsSameModelAgain(const ModelFiles& files, const ModelFiles& served) {
  return HasUncheckedData(files) && files.Digest() == served.Digest() &&
         std::ranges::equal(files.files(), served.files(), [](const auto& a, const auto& b) {
           return a.first == b.first &&
                  a.second.ranges.empty() != IsSameWriting(a.second.stamp, b.second.stamp);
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
    if (!caution.trusts_holes) DoubtHoles(open, path, file, doubts);
    FENC_RETURN_IF_ERROR(DoubtEnd(open, path, file, files, doubts));
  }
  if (caution.served != nullptr) DoubtPair(files, *caution.served, doubts);
  if (doubts.empty()) return absl::OkStatus();

  std::ranges::stable_partition(doubts, &Doubt::lasting);
  const bool recent = TimeStill(files) < caution.waits.patience;
  for (const Doubt& doubt : doubts) {
    const std::string with_cure = absl::StrCat(doubt.text, "; if the files are whole, ", doubt.cure,
                                               ", or give the data a checksum");
    if ((doubt.lasting && caution.has_alternative) || (doubt.fatal && recent))
      return absl::AbortedError(with_cure);
    if (doubt.fatal) return Invalid(with_cure);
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
