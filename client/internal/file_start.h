// Reads the small files that hold credentials.
#pragma once

#include <string>
#include <string_view>

#include <absl/status/statusor.h>

namespace fenc::client::internal {

// Up to a MiB, so that naming the wrong file costs little. An error calls the file `description`.
absl::StatusOr<std::string> ReadFileStart(const std::string& file, std::string_view description);

// Unlike a pipe, such a file can be read again.
bool IsRegularFile(const std::string& file);

}  // namespace fenc::client::internal
