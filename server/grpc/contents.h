// Reads a tensor that comes in protobuf's typed fields, which steps cannot always use as they are.
#pragma once

#include <cstdint>

#include <absl/status/statusor.h>

#include "proto/inference.pb.h"
#include "server/serving/request_reader.h"

namespace fenc {

// In all the typed fields together.
int64_t CountTyped(const inference::InferTensorContents& contents);

// Gives the tensor's elements. Any memory that they need is added to `decoded`.
absl::StatusOr<const void*> ReadTyped(const inference::InferTensorContents& from,
                                      const TensorType& type, Decoded& decoded);

}  // namespace fenc
