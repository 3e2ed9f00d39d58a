// Which tensors and sizes count as one image, for reading and writing alike.
#pragma once

#include <cstdint>

#include <absl/status/status.h>

#include "client/model.h"

namespace fenc::client {

// Checks the datatype, the rank, the batch and the channels. Free dimensions pass.
absl::Status CheckHoldsOneImage(const TensorSpec& tensor);

absl::Status CheckImageSize(int64_t width, int64_t height);

}  // namespace fenc::client
