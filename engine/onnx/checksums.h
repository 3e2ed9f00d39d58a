// ONNX's `checksum` of external data, which proves that a model and its data belong together.
#pragma once

#include <absl/status/status.h>

#include "engine/onnx/model_files.h"

namespace fenc {

// Reads again each data file that has a checksum. A file that passes is whole.
absl::Status VerifyChecksums(const ModelFiles& files);

absl::StatusOr<std::string> Sha1OfFile(const std::filesystem::path& path);

}  // namespace fenc
