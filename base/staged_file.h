// Replaces a file whole or not at all.
#pragma once

#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

namespace fenc {

// New contents waiting beside their file. Deleted unless committed.
class StagedFile {
 public:
  // Fails if `path` exists and is not a writable regular file. A symbolic link is followed.
  static absl::StatusOr<StagedFile> Create(const std::string& path);

  // The same, but a symbolic link is itself replaced.
  static absl::StatusOr<StagedFile> CreateAt(const std::string& path);

  // Create, Append and Sync in one.
  static absl::StatusOr<StagedFile> Write(const std::string& path, std::string_view contents);

  StagedFile(StagedFile&& other) noexcept = default;
  StagedFile& operator=(StagedFile&&) = delete;
  ~StagedFile();

  absl::Status Append(std::string_view bytes);

  // Finds a full disk now, so that files which belong together can all be synced, then committed.
  absl::Status Sync();

  // Puts the contents in place, with the permissions of the file that they replace.
  absl::Status Commit();

  // The same if nothing has the file's name, and otherwise ALREADY_EXISTS.
  absl::Status CommitAsNew();

 private:
  struct Closer {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  StagedFile() = default;

  // Gives the file the name `temporary_`, with its contents on the disk.
  absl::Status Name();
  // Puts the file's new name on the disk too.
  void Finish();

  std::string target_;
  std::string temporary_;
  bool named_ = false;                       // Whether `temporary_` exists yet.
  std::unique_ptr<std::FILE, Closer> file_;  // Null once committed or moved from.
};

}  // namespace fenc
