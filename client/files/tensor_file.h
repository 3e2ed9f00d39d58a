// Tensors in files, in the format that the extension names. Every error begins with the path.
#pragma once

#include <functional>
#include <string>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "base/staged_file.h"
#include "base/tensor.h"
#include "client/image/options.h"
#include "client/model.h"

namespace fenc::client {

struct TensorFileOptions {
  ImageOptions image;
  // Told of each conversion that the user may not expect.
  std::function<void(const std::string&)> on_note = [](const std::string&) {};
};

// Reads the file as a value for `input`. An array of another datatype is an error, never a cast.
absl::StatusOr<Tensor> ReadTensorFile(const std::string& path, const TensorSpec& input,
                                      const TensorFileOptions& options = {});

// Whether a value of `output` could be saved at `path`. Leaves nothing on disk.
absl::Status CheckTensorFileWritable(const std::string& path, const TensorSpec& output);

// Writes the file in full, to appear at `path` when the caller commits it.
absl::StatusOr<StagedFile> StageTensorFile(const std::string& path, const TensorSpec& output,
                                           const Tensor& tensor,
                                           const TensorFileOptions& options = {});

}  // namespace fenc::client
