// Makes an image file of a model's output.
#pragma once

#include <string>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "base/tensor.h"
#include "client/image/options.h"
#include "client/model.h"
#include "engine/codecs/image.h"

namespace fenc::client {

// What can be known before the model runs.
absl::Status CheckImageOutput(const TensorSpec& output);

// `declared` is the output's shape in the model, which shows the layout of even a tiny image.
absl::StatusOr<std::string> EncodePngOutput(const Tensor& tensor, const Shape& declared,
                                            const ImageOptions& options, Notes& notes);
absl::StatusOr<std::string> EncodeJpegOutput(const Tensor& tensor, const Shape& declared,
                                             const ImageOptions& options, Notes& notes);

}  // namespace fenc::client
