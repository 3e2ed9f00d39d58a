#include "base/open_file.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <system_error>
#include <vector>

#include <linux/fiemap.h>
#include <linux/fs.h>

#include "base/quote.h"
#include "base/status.h"

namespace fenc {
namespace {

constexpr int64_t kPieceBytes = 256 << 10;

// NFS, CIFS and SMB2, which refuse a lease whenever their server has not delegated the file.
constexpr uint32_t kRemoteLeases[] = {0x6969, 0xFF534D42, 0xFE534D42};

// The flags of each extent that overlaps the range, combined. 0 if the file system lists none.
uint32_t ExtentFlags(int descriptor, uint64_t offset, uint64_t end, uint32_t request_flags) {
  constexpr int kExtents = 256;
  std::vector<uint64_t> memory((sizeof(fiemap) + kExtents * sizeof(fiemap_extent)) / 8);
  auto* map = reinterpret_cast<fiemap*>(memory.data());
  uint32_t flags = 0;
  while (offset < end) {
    map->fm_start = offset;
    map->fm_length = end - offset;
    map->fm_flags = request_flags;
    map->fm_extent_count = kExtents;
    if (ioctl(descriptor, FS_IOC_FIEMAP, map) != 0 || map->fm_mapped_extents == 0) break;
    for (uint32_t i = 0; i < map->fm_mapped_extents; ++i) flags |= map->fm_extents[i].fe_flags;
    const fiemap_extent& last = map->fm_extents[map->fm_mapped_extents - 1];
    offset = std::max<uint64_t>(offset + 1, last.fe_logical + last.fe_length);
  }
  return flags;
}

}  // namespace

absl::Status FileError(int error_number, std::string_view action) {
  constexpr int kOfThePath[] = {EACCES, ELOOP, ENAMETOOLONG, ENOENT, ENOTDIR, EPERM};
  return {std::ranges::count(kOfThePath, error_number) > 0 ? absl::StatusCode::kInvalidArgument
                                                           : absl::StatusCode::kAborted,
          absl::StrCat(action, ": ", std::generic_category().message(error_number))};
}

absl::StatusOr<OpenFile> OpenFile::Open(const std::filesystem::path& path) {
  const std::string action = "cannot read " + Quote(path.filename().string());
  // Opening a pipe or a device could block.
  struct stat facts{};
  if (stat(path.c_str(), &facts) != 0) return FileError(errno, action);
  if (!S_ISREG(facts.st_mode)) return Invalid(action, ": it is not a regular file");
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return FileError(errno, action);
  OpenFile file(descriptor, action);
  if (fstat(descriptor, &facts) != 0) return FileError(errno, action);
  file.size_ = facts.st_size;
  return file;
}

OpenFile::~OpenFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

absl::Status OpenFile::Read(int64_t offset, int64_t length, char* target,
                            absl::FunctionRef<void(std::string_view)> take) const {
  std::string scratch(target == nullptr ? std::min(length, kPieceBytes) : 0, '\0');
  for (int64_t start = 0; start < length; start += kPieceBytes) {
    char* piece = target == nullptr ? scratch.data() : target + start;
    const int64_t size = std::min(kPieceBytes, length - start);
    for (int64_t done = 0; done < size;) {
      const ssize_t got = pread(descriptor_, piece + done, size - done, offset + start + done);
      if (got < 0) return FileError(errno, action_);
      if (got == 0) return absl::AbortedError(action_ + ": it shrank while being read");
      done += got;
    }
    take({piece, static_cast<size_t>(size)});
  }
  return absl::OkStatus();
}

// A read lease is refused while the file has a writer, in whichever container that runs.
bool OpenFile::HasWriter() const {
  struct statfs system{};
  if (fstatfs(descriptor_, &system) != 0 ||
      std::ranges::count(kRemoteLeases, static_cast<uint32_t>(system.f_type)) > 0)
    return false;
  // A writer that comes during the lease raises a signal. SIGIO, the default, would end the
  // process.
  if (fcntl(descriptor_, F_SETSIG, SIGURG) != 0) return false;
  if (fcntl(descriptor_, F_SETLEASE, F_RDLCK) != 0) return errno == EAGAIN;
  fcntl(descriptor_, F_SETLEASE, F_UNLCK);
  return false;
}

// Data that is still in the page cache counts as unwritten, so a suspect file is flushed first.
bool OpenFile::HasUnwrittenSpace(int64_t offset, int64_t length) const {
  const auto has_unwritten = [&](uint32_t flags) {
    return (ExtentFlags(descriptor_, offset, offset + length, flags) & FIEMAP_EXTENT_UNWRITTEN) !=
           0;
  };
  return has_unwritten(0) && has_unwritten(FIEMAP_FLAG_SYNC);
}

bool OpenFile::HasHole(int64_t offset, int64_t length) const {
  const off_t hole = lseek(descriptor_, offset, SEEK_HOLE);
  return hole >= 0 && hole < offset + length;
}

}  // namespace fenc
