// Models and regions, as the protocol describes them.
#pragma once

#include "proto/inference.pb.h"
#include "server/models/model.h"
#include "server/rpc/regions.h"

namespace fenc {

void FillMetadata(const Model& model, inference::ModelMetadataResponse& metadata);
void FillConfig(const Model& model, inference::ModelConfig& config);

void FillStatistics(const Model& model, inference::ModelStatistics& statistics);

absl::Status ListRegions(const Regions& regions, const std::string& name,
                         inference::SystemSharedMemoryStatusResponse& response);
absl::Status ListRegions(const Regions& regions, const std::string& name,
                         inference::CudaSharedMemoryStatusResponse& response);

}  // namespace fenc
