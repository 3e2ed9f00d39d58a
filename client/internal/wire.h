// Converts between the library's structs and the protocol's messages.
#pragma once

#include <vector>

#include <absl/status/statusor.h>

#include "client/infer.h"
#include "client/model.h"
#include "proto/inference.pb.h"

namespace fenc::client::internal {

inference::ModelInferRequest ToWire(const InferRequest& request);

std::vector<ModelStatus> FromWire(const inference::RepositoryIndexResponse& response);
absl::StatusOr<ModelDescription> FromWire(const inference::ModelMetadataResponse& response);

std::vector<ModelStatistics> FromWire(const inference::ModelStatisticsResponse& response);

// Moves the outputs' data out of `response`, which must have each of those `wanted`.
absl::StatusOr<InferResult> FromWire(inference::ModelInferResponse response,
                                     const std::vector<RequestedOutput>& wanted);

}  // namespace fenc::client::internal
