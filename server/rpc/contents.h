// Reads the forms of a tensor's contents that steps cannot use as they come: typed fields and
// strings.
#pragma once

#include <cstdint>
#include <string>

#include <absl/status/statusor.h>

#include "server/rpc/decode.h"

namespace fenc {

// In all the typed fields together.
int64_t CountTyped(const inference::InferTensorContents& contents);

// Both give the tensor's elements. Any memory that they need is added to `decoded`.
absl::StatusOr<const void*> ReadTyped(const inference::InferTensorContents& from,
                                      const TensorType& type, DecodedRequest& decoded);
absl::StatusOr<const void*> ReadRawTexts(const std::string& raw, const TensorType& type,
                                         DecodedRequest& decoded);

}  // namespace fenc
