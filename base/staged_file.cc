#include "base/staged_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <random>
#include <system_error>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "base/status.h"

namespace fenc {
namespace {

namespace fs = std::filesystem;

constexpr char kOpenFiles[] = "/proc/self/fd/";

absl::Status WriteError(const std::string& path, int error_number) {
  return absl::ErrnoToStatus(error_number, absl::StrCat(path, ": cannot write"));
}

// A file with no name leaves nothing behind when the process is killed. Not every system has them.
std::FILE* OpenUnnamed(const fs::path& folder) {
  if (access(kOpenFiles, X_OK) != 0) return nullptr;
  const int descriptor = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, DEFFILEMODE);
  return descriptor < 0 ? nullptr : fdopen(descriptor, "wb");
}

}  // namespace

absl::StatusOr<StagedFile> StagedFile::Create(const std::string& path) {
  std::error_code error;
  const fs::path target = fs::weakly_canonical(fs::absolute(path, error), error);
  if (error) return WriteError(path, error.value());
  return CreateAt(target);
}

absl::StatusOr<StagedFile> StagedFile::CreateAt(const std::string& path) {
  std::error_code ignored;
  const fs::path target = fs::absolute(path, ignored);
  // A rename asks only the folder's leave, so it would also replace a device or a read-only file.
  struct stat old = {};
  const bool replaces = stat(target.c_str(), &old) == 0;
  if (replaces && !S_ISREG(old.st_mode)) {
    return Invalid(path, ": cannot write: not a regular file");
  }
  if (replaces && access(target.c_str(), W_OK) != 0) return WriteError(path, errno);

  StagedFile staged;
  staged.target_ = target;
  staged.temporary_ =
      target.parent_path() / absl::StrFormat(".fenc-%08x.tmp", std::random_device()());
  staged.file_.reset(OpenUnnamed(target.parent_path()));
  staged.named_ = staged.file_ == nullptr;
  if (staged.named_) staged.file_.reset(std::fopen(staged.temporary_.c_str(), "wbx"));
  if (staged.file_ == nullptr ||
      (replaces && fchmod(fileno(staged.file_.get()), old.st_mode & ACCESSPERMS) != 0)) {
    return WriteError(path, errno);
  }
  return staged;
}

absl::StatusOr<StagedFile> StagedFile::Write(const std::string& path, std::string_view contents) {
  FENC_ASSIGN_OR_RETURN(StagedFile staged, Create(path));
  FENC_RETURN_IF_ERROR(staged.Append(contents));
  FENC_RETURN_IF_ERROR(staged.Sync());
  return staged;
}

StagedFile::~StagedFile() {
  if (file_ != nullptr && named_) std::remove(temporary_.c_str());
}

absl::Status StagedFile::Append(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size()) {
    return WriteError(target_, errno);
  }
  return absl::OkStatus();
}

absl::Status StagedFile::Sync() {
  if (std::fflush(file_.get()) != 0 || fsync(fileno(file_.get())) != 0) {
    return WriteError(target_, errno);
  }
  return absl::OkStatus();
}

absl::Status StagedFile::Name() {
  FENC_RETURN_IF_ERROR(Sync());
  // A link cannot replace a file, so an unnamed one takes the temporary name first.
  const std::string self = absl::StrCat(kOpenFiles, fileno(file_.get()));
  if (!named_ &&
      linkat(AT_FDCWD, self.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    return WriteError(target_, errno);
  }
  named_ = true;
  // A server holds a file back while anyone has it open for writing.
  if (std::FILE* reading = std::fopen(temporary_.c_str(), "rbe")) file_.reset(reading);
  return absl::OkStatus();
}

void StagedFile::Finish() {
  file_.reset();
  // Some file systems cannot sync a folder, and make a name last without that.
  const int folder = open(fs::path(target_).parent_path().c_str(), O_RDONLY | O_CLOEXEC);
  if (folder < 0) return;
  fsync(folder);
  close(folder);
}

absl::Status StagedFile::Commit() {
  FENC_RETURN_IF_ERROR(Name());
  if (std::rename(temporary_.c_str(), target_.c_str()) != 0) return WriteError(target_, errno);
  Finish();
  return absl::OkStatus();
}

absl::Status StagedFile::CommitAsNew() {
  FENC_RETURN_IF_ERROR(Name());
  // NFS has only the second way, and some other file systems only the first.
  if (renameat2(AT_FDCWD, temporary_.c_str(), AT_FDCWD, target_.c_str(), RENAME_NOREPLACE) != 0) {
    if (link(temporary_.c_str(), target_.c_str()) != 0) return WriteError(target_, errno);
    std::remove(temporary_.c_str());
  }
  Finish();
  return absl::OkStatus();
}

}  // namespace fenc
