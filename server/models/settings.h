// A model's fenc.yaml.
#pragma once

#include <chrono>
#include <optional>
#include <string>

#include <absl/status/statusor.h>

#include "server/plan/planner.h"

namespace fenc {

struct Settings {
  PlanOptions plan;
  std::optional<int64_t> gpu_min_bytes;
  std::chrono::nanoseconds max_queue_delay{};
};

// The server's options, with the file's settings in their place.
absl::StatusOr<Settings> ParseSettings(const std::string& yaml, const PlanOptions& defaults);

}  // namespace fenc
