// The server, its models and its regions, as the protocol describes them.
#pragma once

#include "proto/inference.pb.h"
#include "server/models/repository.h"
#include "server/serving/regions.h"

namespace fenc {

// `regions` is null for a listener that offers no shared memory.
void FillServerMetadata(const Regions* regions, inference::ServerMetadataResponse& metadata);
absl::Status FillMetadata(const Repository& repository,
                          const inference::ModelMetadataRequest& request,
                          inference::ModelMetadataResponse& metadata);
absl::Status FillConfig(const Repository& repository, const inference::ModelConfigRequest& request,
                        inference::ModelConfig& config);
absl::Status FillStatistics(const Repository& repository,
                            const inference::ModelStatisticsRequest& request,
                            inference::ModelStatisticsResponse& response);
absl::Status FillIndex(const Repository& repository,
                       const inference::RepositoryIndexRequest& request,
                       inference::RepositoryIndexResponse& index);

absl::Status ListRegions(const Regions& regions, const std::string& name,
                         inference::SystemSharedMemoryStatusResponse& response);
absl::Status ListRegions(const Regions& regions, const std::string& name,
                         inference::CudaSharedMemoryStatusResponse& response);

}  // namespace fenc
