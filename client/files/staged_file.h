// Replaces a file whole or not at all.

#ifndef FENC_CLIENT_FILES_STAGED_FILE_H_
#define FENC_CLIENT_FILES_STAGED_FILE_H_

#include <filesystem>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace fenc::client {

// New contents waiting under a temporary name beside their file. Deleted unless committed.
class StagedFile {
 public:
  // Fails if `path` exists and is not a writable regular file. A symbolic link is followed.
  static absl::StatusOr<StagedFile> Write(const std::string& path, absl::string_view contents);

  StagedFile(StagedFile&& other) noexcept;
  StagedFile& operator=(StagedFile&&) = delete;
  ~StagedFile();

  // Puts the contents in place, with the permissions of the file that they replace.
  absl::Status Commit();

 private:
  StagedFile(std::filesystem::path target, std::filesystem::path temporary);

  std::filesystem::path target_;
  std::filesystem::path temporary_;  // Empty once committed or moved from.
};

}  // namespace fenc::client

#endif  // FENC_CLIENT_FILES_STAGED_FILE_H_
