// From a model's files to its plan, and on to a model that can serve.
#pragma once

#include <memory>

#include <absl/status/statusor.h>

#include "server/models/memory_budget.h"
#include "server/models/model.h"
#include "server/models/scan.h"
#include "server/onnx/model_files.h"
#include "server/plan/planner.h"

namespace fenc {

// Needs no GPU. `files` learns every file that was asked for, even if this fails.
absl::StatusOr<PlannedModel> PlanModel(const ModelSource& source, const PlanOptions& defaults,
                                       ModelFiles& files, const MemoryBudget& budget = {});

// The model has no observer yet.
absl::StatusOr<std::shared_ptr<Model>> LoadModel(const ModelSource& source,
                                                 const PlanOptions& defaults,
                                                 const Backends& backends, ModelFiles& files,
                                                 const MemoryBudget& budget);

}  // namespace fenc
