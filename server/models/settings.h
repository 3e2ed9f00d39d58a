// A model's fenc.yaml.
#pragma once

#include <chrono>
#include <optional>
#include <set>
#include <string>

#include <absl/status/statusor.h>

#include "server/models/scan.h"
#include "server/onnx/model_files.h"
#include "server/plan/planner.h"

namespace fenc {

struct Settings {
  PlanOptions plan;
  std::optional<int64_t> gpu_min_bytes;
  std::chrono::nanoseconds max_queue_delay{};
  std::optional<int64_t> newest_versions;
  std::set<int64_t> pinned_versions;
};

// The server's options, with the file's settings in their place.
absl::StatusOr<Settings> ParseSettings(const std::string& yaml, const PlanOptions& defaults);

absl::StatusOr<Settings> ReadSettings(const ModelSource& source, const PlanOptions& defaults,
                                      ModelFiles& files);

// Those that its settings ask for. A pinned one that is missing has that as its problem.
absl::StatusOr<std::vector<ModelSource>> VersionsToServe(const FoundModel& model);

}  // namespace fenc
