// From a model's files to its plan, and on to a model that can serve.
#pragma once

#include <memory>

#include <absl/status/statusor.h>

#include "engine/engine.h"
#include "engine/onnx/model_files.h"
#include "engine/planner.h"
#include "server/models/memory_budget.h"
#include "server/models/scan.h"
#include "server/models/served_model.h"
#include "server/models/wholeness.h"

namespace fenc {

// One try at loading a version.
struct Attempt {
  MemoryBudget budget;
  Caution caution;

  // These are filled in even if it fails, as far as it got.
  ModelFiles files;
  int64_t peak_bytes = 0;  // The most host memory that was asked of the budget.
};

// Needs no GPU. ABORTED means that the files seem to be in motion, so a later try may succeed.
absl::StatusOr<PlannedModel> PlanModel(const ModelSource& source, const PlanOptions& defaults,
                                       Attempt& attempt);

// The model is warm, but has no observer yet.
absl::StatusOr<std::shared_ptr<ServedModel>> LoadModel(const ModelSource& source,
                                                       const PlanOptions& defaults,
                                                       const Engine& engine, Attempt& attempt);

}  // namespace fenc
