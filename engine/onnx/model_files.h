// Reads the files of one model, and remembers them so that a change can be noticed.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "base/host_buffer.h"

namespace fenc {

class OpenFile;

// What `stat` says of a file, with links followed. It differs after any change to the file.
struct FileStamp {
  using Time = std::chrono::system_clock::time_point;

  static std::optional<FileStamp> Of(const std::filesystem::path& file);

  bool operator==(const FileStamp&) const = default;
  bool IsSameFile(const FileStamp& other) const {
    return device == other.device && inode == other.inode;
  }

  uint64_t device = 0;
  uint64_t inode = 0;
  int64_t size = 0;
  Time modified;  // Of the contents. A copy may preserve it.
  Time changed;   // Also moved by a rename, or by setting permissions or times.
};

// Where a model says that one tensor's external data is.
struct DataRange {
  bool operator==(const DataRange&) const = default;

  int64_t offset = 0;
  int64_t length = 0;
  int element_bytes = 1;
  std::string checksum;  // A SHA-1 digest in lower case, or empty.
};

// Files are read, not mapped: a mapped file that is overwritten would end the process. Errors name
// no folder, because they reach clients.
class ModelFiles {
 public:
  // Asked before each read, with the memory that all the reads so far will then have needed.
  using Admit = std::function<absl::Status(int64_t bytes)>;

  struct File {
    std::optional<FileStamp> stamp;  // From when it was first asked for. Nothing if it was missing.
    std::vector<DataRange> ranges;   // Empty if it is not external data.
    // For a file that was read whole.
    int64_t bytes_read = 0;
    uint32_t crc = 0;  // CRC-32C.
  };

  ModelFiles() = default;
  explicit ModelFiles(Admit admit) : admit_(std::move(admit)) {}

  // For a look at a model's types. Large external data is given with its size, but has no bytes.
  static ModelFiles SkippingLargeData() {
    ModelFiles files;
    files.skips_large_data_ = true;
    return files;
  }

  absl::StatusOr<HostBuffer> ReadWhole(const std::filesystem::path& file, int64_t max_bytes);

  // `location` is relative to `folder` and must stay inside it, links resolved.
  absl::StatusOr<HostBuffer> ReadInside(const std::filesystem::path& folder,
                                        const std::string& location, const DataRange& range);

  // A dangling link exists. A missing file is remembered too, so that its arrival is a change.
  bool Exists(const std::filesystem::path& file);

  // Whether any file asked for so far differs from when it was first asked for.
  bool Changed() const;

  // The latest change to any of them, as they were when first asked for.
  FileStamp::Time LastChange() const;

  // A digest of all that has been read, whatever the files' paths and times.
  std::string Digest() const;

  const std::map<std::filesystem::path, File>& files() const { return files_; }

  // The first failure of ReadInside. An importer may keep one to itself until the tensor is used.
  const absl::Status& data_failure() const { return data_failure_; }

 private:
  absl::StatusOr<HostBuffer> ReadData(const std::filesystem::path& folder,
                                      const std::string& location, const DataRange& range);
  absl::StatusOr<HostBuffer> Read(const OpenFile& file, int64_t offset, int64_t length,
                                  uint32_t* crc = nullptr);
  absl::Status Count(int64_t bytes);

  Admit admit_;
  bool skips_large_data_ = false;
  int64_t bytes_ = 0;
  std::map<std::filesystem::path, File> files_;
  std::string crcs_;  // The CRC-32C of each piece that was read, which is faster than any digest.
  absl::Status data_failure_;
};

}  // namespace fenc
