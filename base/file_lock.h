// Lets the processes that write to one folder take turns. A lock ends with its process, however
// that ends.
#pragma once

#include <filesystem>
#include <utility>

#include <absl/status/statusor.h>

namespace fenc {

// Held while it lives. Its file exists for as long, or until the next holder after a crash.
class FileLock {
 public:
  static absl::StatusOr<FileLock> Wait(const std::filesystem::path& path) {
    return Take(path, true);
  }
  // UNAVAILABLE if another has it.
  static absl::StatusOr<FileLock> Try(const std::filesystem::path& path) {
    return Take(path, false);
  }

  FileLock(FileLock&& other) noexcept
      : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}
  ~FileLock();

 private:
  FileLock(std::filesystem::path path, int descriptor)
      : path_(std::move(path)), descriptor_(descriptor) {}

  static absl::StatusOr<FileLock> Take(const std::filesystem::path& path, bool waits);

  std::filesystem::path path_;
  int descriptor_;
};

}  // namespace fenc
