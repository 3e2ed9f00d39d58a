// Reads an image file as the value of a model's input.

#ifndef FENC_CLIENT_IMAGE_IMAGE_INPUT_H_
#define FENC_CLIENT_IMAGE_IMAGE_INPUT_H_

#include <istream>

#include "absl/status/statusor.h"
#include "client/image/image.h"
#include "client/image/options.h"
#include "client/model.h"
#include "client/tensor.h"

namespace fenc::client {

// Reads PNG or JPEG, whichever the contents are. The picture is stood upright and given the
// input's datatype, layout and channels, but is never resized. `file` must be seekable.
absl::StatusOr<Tensor> ReadImageInput(std::istream& file, const TensorSpec& input,
                                      const ImageOptions& options, Notes& notes);

}  // namespace fenc::client

#endif  // FENC_CLIENT_IMAGE_IMAGE_INPUT_H_
