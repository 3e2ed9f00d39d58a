// Reads the forms of a tensor's contents that steps cannot use as they come: typed fields and
// strings.
#pragma once

#include <cstdint>

#include <absl/status/statusor.h>

#include "server/grpc/decode.h"

namespace fenc {

// In all the typed fields together.
int64_t CountTyped(const inference::InferTensorContents& contents);

// Both give the tensor's elements. Any memory that they need is added to `decoded`.
absl::StatusOr<const void*> ReadTyped(const inference::InferTensorContents& from,
                                      const TensorType& type, Decoded& decoded);
absl::StatusOr<const void*> ReadRawTexts(const Pieces& pieces, const TensorType& type,
                                         Decoded& decoded);

}  // namespace fenc
