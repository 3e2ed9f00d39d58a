// A model's inputs and outputs in the protocol's two forms.
#pragma once

#include "proto/inference.pb.h"
#include "server/models/model.h"

namespace fenc {

void FillMetadata(const Model& model, inference::ModelMetadataResponse& metadata);
void FillConfig(const Model& model, inference::ModelConfig& config);

}  // namespace fenc
