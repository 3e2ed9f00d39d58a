// From one version's files and its model's settings to a plan.
#pragma once

#include <string>

#include <absl/status/statusor.h>

#include "engine/onnx/model_files.h"
#include "engine/planner.h"
#include "engine/repository/memory_budget.h"
#include "engine/repository/scan.h"
#include "engine/repository/settings.h"
#include "engine/repository/wholeness.h"
#include "engine/updates/log.h"

namespace fenc {

// One try at loading a version.
struct Attempt {
  MemoryBudget budget;
  Caution caution;
  std::optional<Device> device;         // Overrides the settings.
  bool may_stop_at_bad_update = false;  // Or else a gap or a bad update is an error.

  // These are filled in even if it fails, as far as it got.
  ModelFiles files;
  int64_t peak_bytes = 0;  // The most host memory that was asked of the budget.
};

struct PlannedVersion {
  Settings settings;
  PlannedModel planned;
  // A digest of what decides its answers: the model, its external data and its settings. Updates
  // change it only once they are folded into the files, or if they change what stands for a null.
  std::string fingerprint;
  UpdateLog updates;  // At the last one that the plan has.
};

// Needs no GPU. ABORTED means that the files seem to be in motion, so a later try may succeed.
absl::StatusOr<PlannedVersion> PlanModel(const ModelSource& source, const PlanOptions& defaults,
                                         Attempt& attempt);

// The version that `path` names, with its model's settings as they are now. `path` is an ONNX file,
// a version's folder, or a model's folder, which stands for the version that a server would prefer.
absl::StatusOr<ModelSource> FindVersion(const std::filesystem::path& path);

}  // namespace fenc
