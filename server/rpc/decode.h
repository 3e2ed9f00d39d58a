// Checks an inference request against its model, and finds its tensors' bytes.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <vector>

#include <absl/status/statusor.h>

#include "proto/inference.pb.h"
#include "server/models/model.h"

namespace fenc {

struct DecodedRequest {
  Signature signature;
  std::vector<const void*> inputs;   // In the plan's order; most point into the request itself.
  std::vector<HostBuffer> narrowed;  // Strings, and typed contents that came in wider words.
  int64_t bytes = 0;
  std::optional<std::chrono::microseconds> queue_timeout;
};

absl::StatusOr<DecodedRequest> Decode(const inference::ModelInferRequest& request,
                                      const Model& model);

}  // namespace fenc
