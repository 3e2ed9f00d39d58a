// From a model's files to a model that can serve.
#pragma once

#include <memory>

#include <absl/status/statusor.h>

#include "engine/engine.h"
#include "engine/repository/plan_model.h"
#include "server/models/served_model.h"

namespace fenc {

// The model is warm, but has no observer yet.
absl::StatusOr<std::shared_ptr<ServedModel>> LoadModel(const ModelSource& source,
                                                       const PlanOptions& defaults,
                                                       const Engine& engine, Attempt& attempt);

}  // namespace fenc
