// A model's fenc.yaml.
#pragma once

#include <string>

#include <absl/status/statusor.h>

#include "server/plan/planner.h"

namespace fenc {

// Returns `options` with the file's settings in place of the server's.
absl::StatusOr<PlanOptions> ApplySettings(const std::string& yaml, PlanOptions options);

}  // namespace fenc
