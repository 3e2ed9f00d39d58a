// A regular file that is open for reading, and what the system knows of how it was written.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

namespace fenc {

// For a failed system call: INVALID_ARGUMENT if the path is at fault, and ABORTED if another try
// may succeed, as after an I/O error.
absl::Status FileError(int error_number, std::string_view action);

// Errors name no folder, because they reach clients.
class OpenFile {
 public:
  static absl::StatusOr<OpenFile> Open(const std::filesystem::path& path);

  OpenFile(OpenFile&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)),
        size_(other.size_),
        action_(std::move(other.action_)) {}
  ~OpenFile();

  int64_t size() const { return size_; }

  // Passes the range to `take`, in pieces that fit in the cache. They are also left at `target`,
  // unless it is null.
  absl::Status Read(int64_t offset, int64_t length, char* target,
                    absl::FunctionRef<void(std::string_view)> take) const;

  // Whether a process on this machine has it open for writing. Linux tells only the file's owner
  // and holders of CAP_LEASE; for others this is false.
  bool HasWriter() const;

  // Whether part of the range has space set aside, as by fallocate, that was never written.
  bool HasUnwrittenSpace(int64_t offset, int64_t length) const;

  // Whether part of the range has no space at all, and so reads as zeros.
  bool HasHole(int64_t offset, int64_t length) const;

 private:
  OpenFile(int descriptor, std::string action)
      : descriptor_(descriptor), action_(std::move(action)) {}

  int descriptor_;
  int64_t size_ = 0;
  std::string action_;  // Starts its errors.
};

}  // namespace fenc
