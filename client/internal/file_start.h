// Reads the small files that hold credentials.

#ifndef FENC_CLIENT_INTERNAL_FILE_START_H_
#define FENC_CLIENT_INTERNAL_FILE_START_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace fenc::client::internal {

// Up to a MiB, so that naming the wrong file costs little. An error calls the file `description`.
absl::StatusOr<std::string> ReadFileStart(const std::string& file, absl::string_view description);

// Unlike a pipe, such a file can be read again.
bool IsRegularFile(const std::string& file);

}  // namespace fenc::client::internal

#endif  // FENC_CLIENT_INTERNAL_FILE_START_H_
