#include "client/files/staged_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <random>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace fenc::client {
namespace {

namespace fs = std::filesystem;

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

absl::Status WriteError(const std::string& path, int error_number) {
  return absl::ErrnoToStatus(error_number, absl::StrCat(path, ": cannot write"));
}

}  // namespace

absl::StatusOr<StagedFile> StagedFile::Write(const std::string& path, absl::string_view contents) {
  std::error_code error;
  fs::path target = fs::weakly_canonical(path, error);
  if (error) return WriteError(path, error.value());

  // A rename asks only the folder's leave, so it would also replace a device or a read-only file.
  struct stat old = {};
  const bool replaces = stat(target.c_str(), &old) == 0;
  if (replaces && !S_ISREG(old.st_mode)) {
    return absl::InvalidArgumentError(absl::StrCat(path, ": cannot write: not a regular file"));
  }
  if (replaces && access(target.c_str(), W_OK) != 0) return WriteError(path, errno);

  fs::path temporary =
      target.parent_path() / absl::StrFormat(".fenc-%08x.tmp", std::random_device()());
  const std::unique_ptr<std::FILE, FileCloser> file(std::fopen(temporary.c_str(), "wbx"));
  if (file == nullptr) return WriteError(path, errno);
  StagedFile staged(std::move(target), std::move(temporary));

  const int descriptor = fileno(file.get());
  if ((replaces && fchmod(descriptor, old.st_mode & ACCESSPERMS) != 0) ||
      std::fwrite(contents.data(), 1, contents.size(), file.get()) != contents.size() ||
      std::fflush(file.get()) != 0 || fsync(descriptor) != 0) {
    return WriteError(path, errno);
  }
  return staged;
}

StagedFile::StagedFile(fs::path target, fs::path temporary)
    : target_(std::move(target)), temporary_(std::move(temporary)) {}

StagedFile::StagedFile(StagedFile&& other) noexcept
    : target_(std::move(other.target_)), temporary_(std::exchange(other.temporary_, {})) {}

StagedFile::~StagedFile() {
  if (!temporary_.empty()) std::remove(temporary_.c_str());
}

absl::Status StagedFile::Commit() {
  if (std::rename(temporary_.c_str(), target_.c_str()) != 0) return WriteError(target_, errno);
  temporary_.clear();
  return absl::OkStatus();
}

}  // namespace fenc::client
