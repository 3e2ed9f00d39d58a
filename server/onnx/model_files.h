// Reads the files of one model, and remembers them so that a change can be noticed.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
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
  absl::StatusOr<HostBuffer> ReadWhole(const std::filesystem::path& file, int64_t most_bytes);

  // `location` is relative to `folder` and must stay inside it, links resolved.
  absl::StatusOr<HostBuffer> ReadInside(const std::filesystem::path& folder,
                                        const std::string& location, int64_t offset,
                                        int64_t length);

  // A dangling link exists. A missing file is remembered too, so that its arrival is a change.
  bool Exists(const std::filesystem::path& file);

  // Whether any file asked for so far differs from when it was first asked for.
  bool Changed() const;

 private:
  using Stamp = std::optional<std::array<int64_t, 5>>;
  static Stamp StampOf(const std::filesystem::path& file);

  std::map<std::filesystem::path, Stamp> stamps_;
};

}  // namespace fenc
