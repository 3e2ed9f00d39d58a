#include "engine/onnx/model_files.h"

#include <sys/stat.h>

#include <algorithm>
#include <system_error>

#include <absl/crc/crc32c.h>
#include <absl/time/time.h>

#include "base/open_file.h"
#include "base/quote.h"
#include "base/status.h"
#include "engine/onnx/digest.h"

namespace fenc {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxLinks = 40;  // Linux follows no more.

FileStamp::Time TimeOf(timespec time) { return absl::ToChronoTime(absl::TimeFromTimespec(time)); }

// Climbs from the file to the folder, comparing inodes. Canonical paths would not do: the link
// /proc/PID/root reads as "/", but leads into another container.
bool LiesInside(const fs::path& folder, fs::path file) {
  std::error_code error;
  for (int links = 0; links < kMaxLinks && fs::is_symlink(file, error); ++links)
    file = file.parent_path() / fs::read_symlink(file, error);
  // A missing file counts as being in the nearest folder that exists.
  fs::path level = file.parent_path();
  while (level.has_relative_path() && !fs::is_directory(level, error)) level = level.parent_path();
  while (!fs::equivalent(level, folder, error)) {
    if (error || fs::equivalent(level, level / "..", error)) return false;
    level /= "..";
  }
  return true;
}

}  // namespace

std::optional<FileStamp> FileStamp::Of(const fs::path& file) {
  struct stat facts{};
  if (stat(file.c_str(), &facts) != 0) return std::nullopt;
  return FileStamp{facts.st_dev, facts.st_ino, facts.st_size, TimeOf(facts.st_mtim),
                   TimeOf(facts.st_ctim)};
}

absl::StatusOr<HostBuffer> ModelFiles::ReadWhole(const fs::path& file, int64_t max_bytes) {
  Exists(file);
  FENC_ASSIGN_OR_RETURN(const OpenFile open, OpenFile::Open(file));
  if (open.size() > max_bytes) {
    return Invalid("cannot read ", Quote(file.filename().string()), ": it has ", open.size(),
                   " bytes; the limit is ", max_bytes);
  }
  FENC_RETURN_IF_ERROR(Count(2 * open.size()));  // It is held while it is parsed.
  files_[file].bytes_read = open.size();
  return Read(open, 0, open.size(), &files_[file].crc);
}

absl::StatusOr<HostBuffer> ModelFiles::ReadInside(const fs::path& folder,
                                                  const std::string& location,
                                                  const DataRange& range) {
  absl::StatusOr<HostBuffer> data = ReadData(folder, location, range);
  data_failure_.Update(data.status());
  return data;
}

absl::StatusOr<HostBuffer> ModelFiles::ReadData(const fs::path& folder, const std::string& location,
                                                const DataRange& range) {
  // "./tables.bin" and "tables.bin" are one file.
  fs::path file = folder;
  for (const fs::path& part : fs::path(location)) {
    if (part != ".") file /= part;
  }
  if (!LiesInside(folder, file)) {
    Exists(folder);  // Mending a link changes its folder.
    return Invalid("external data ", Quote(location), " lies outside the model's folder");
  }
  Exists(file);
  files_[file].ranges.push_back(range);
  FENC_ASSIGN_OR_RETURN(const OpenFile open, OpenFile::Open(file));
  if (range.offset > open.size() || range.length > open.size() - range.offset) {
    return Invalid("cannot read ", Quote(file.filename().string()), ": it is truncated: it has ",
                   open.size(), " bytes, and ", range.length, " are needed from offset ",
                   range.offset);
  }
  constexpr int64_t kLargeBytes = 64 << 10;
  if (skips_large_data_ && range.length > kLargeBytes)
    return HostBuffer::Adopt(nullptr, nullptr, range.length);
  FENC_RETURN_IF_ERROR(Count(range.length));
  return Read(open, range.offset, range.length);
}

absl::StatusOr<HostBuffer> ModelFiles::Read(const OpenFile& file, int64_t offset, int64_t length,
                                            uint32_t* crc) {
  absl::crc32c_t of_all{0};
  FENC_ASSIGN_OR_RETURN(HostBuffer buffer, HostBuffer::Allocate(length));
  FENC_RETURN_IF_ERROR(file.Read(offset, length, buffer.data<char>(), [&](std::string_view piece) {
    const absl::crc32c_t of_piece = absl::ComputeCrc32c(piece);
    absl::StrAppend(&crcs_, static_cast<uint32_t>(of_piece), " ");
    of_all = absl::ConcatCrc32c(of_all, of_piece, piece.size());
  }));
  if (crc != nullptr) *crc = static_cast<uint32_t>(of_all);
  absl::StrAppend(&crcs_, "of ", length, "\n");
  return buffer;
}

bool ModelFiles::Exists(const fs::path& file) {
  std::error_code ignored;
  return files_.try_emplace(file, File{FileStamp::Of(file)}).first->second.stamp ||
         fs::is_symlink(file, ignored);
}

bool ModelFiles::Changed() const {
  return std::ranges::any_of(
      files_, [](const auto& seen) { return FileStamp::Of(seen.first) != seen.second.stamp; });
}

FileStamp::Time ModelFiles::LastChange() const {
  FileStamp::Time last;
  for (const auto& [path, file] : files_)
    last = std::max(last, file.stamp.value_or(FileStamp{}).changed);
  return last;
}

std::string ModelFiles::Digest() const { return Sha1Of(crcs_); }

absl::Status ModelFiles::Count(int64_t bytes) {
  bytes_ += bytes;
  return admit_ ? admit_(bytes_) : absl::OkStatus();
}

}  // namespace fenc
