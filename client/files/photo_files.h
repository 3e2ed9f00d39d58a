// Image files that are sent as they are, to a model that decodes them.
#pragma once

#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "base/tensor.h"
#include "client/model.h"
#include "engine/codecs/image.h"

namespace fenc::client {

// Whether `path` is a folder or an image file, and the input a list of files or one file's bytes.
bool SendsPhotos(const TensorSpec& input, const std::string& path);

// The file itself; or a folder's JPEG, PNG and WebP files at any depth, by their paths' bytes.
// Hidden files and folders are passed over, and a note counts any others.
absl::StatusOr<std::vector<std::string>> ListPhotos(const std::string& path, Notes& notes);

// An error begins with the file's path.
absl::StatusOr<Tensor> ReadPhotos(const TensorSpec& input, std::span<const std::string> paths);

}  // namespace fenc::client
