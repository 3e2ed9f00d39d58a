#include "base/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

namespace fenc {

// The holder removes the file, so one that has waited checks that it has locked the file that now
// has the name.
absl::StatusOr<FileLock> FileLock::Take(const std::filesystem::path& path, bool waits) {
  while (true) {
    const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, DEFFILEMODE);
    if (descriptor < 0) return absl::ErrnoToStatus(errno, path.string() + ": cannot write");
    if (flock(descriptor, LOCK_EX | (waits ? 0 : LOCK_NB)) != 0) {
      const int error = errno;
      // Some cluster file systems have no locks, and a single writer is safe without.
      if (error != EINTR && error != EWOULDBLOCK) return FileLock(path, descriptor);
      close(descriptor);
      if (error == EINTR) continue;
      return absl::UnavailableError(path.string() + " is held");
    }
    struct stat held = {};
    struct stat named = {};
    if (fstat(descriptor, &held) != 0 ||
        (stat(path.c_str(), &named) == 0 && named.st_ino == held.st_ino))
      return FileLock(path, descriptor);
    close(descriptor);
  }
}

FileLock::~FileLock() {
  if (descriptor_ < 0) return;
  unlink(path_.c_str());
  // A forked child may have a copy of the descriptor, which would keep the lock.
  flock(descriptor_, LOCK_UN);
  close(descriptor_);
}

}  // namespace fenc
