// Reads the files of one model, and remembers them so that a change can be noticed.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>

#include <absl/status/statusor.h>

#include "kernels/core/host_buffer.h"

namespace fenc {

// Files are read, not mapped: a mapped file that is overwritten would end the process. Errors name
// no folder, because they reach clients.
class ModelFiles {
 public:
  // Asked before each read, with the memory that all the reads so far will then have needed.
  using Admit = std::function<absl::Status(int64_t bytes)>;

  ModelFiles() = default;
  explicit ModelFiles(Admit admit) : admit_(std::move(admit)) {}

  absl::StatusOr<HostBuffer> ReadWhole(const std::filesystem::path& file, int64_t most_bytes);

  // `location` is relative to `folder` and must stay inside it, links resolved.
  absl::StatusOr<HostBuffer> ReadInside(const std::filesystem::path& folder,
                                        const std::string& location, int64_t offset,
                                        int64_t length);

  // A dangling link exists. A missing file is remembered too, so that its arrival is a change.
  bool Exists(const std::filesystem::path& file);

  // Whether any file asked for so far differs from when it was first asked for.
  bool Changed() const;

  // The latest change to any of them, as they were when first asked for.
  std::chrono::system_clock::time_point LastChange() const;

 private:
  struct Stamp {
    bool operator==(const Stamp&) const = default;

    uint64_t device = 0;
    uint64_t inode = 0;
    int64_t size = 0;
    std::chrono::system_clock::time_point changed;
  };

  static std::optional<Stamp> StampOf(const std::filesystem::path& file);
  absl::Status Count(int64_t bytes);

  Admit admit_;
  int64_t bytes_ = 0;
  std::map<std::filesystem::path, std::optional<Stamp>> stamps_;
};

}  // namespace fenc
