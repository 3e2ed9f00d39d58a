// Reads an image file as the value of a model's input.
#pragma once

#include <istream>

#include <absl/status/statusor.h>

#include "base/tensor.h"
#include "client/image/options.h"
#include "client/model.h"
#include "engine/codecs/image.h"

namespace fenc::client {

// Reads PNG or JPEG, whichever the contents are. The picture is stood upright and given the
// input's datatype, layout and channels, but is never resized. `file` must be seekable.
absl::StatusOr<Tensor> ReadImageInput(std::istream& file, const TensorSpec& input,
                                      const ImageOptions& options, Notes& notes);

}  // namespace fenc::client
