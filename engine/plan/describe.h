// A plan in words and in JSON, for `--check` and for a model's metadata.
#pragma once

#include <span>
#include <string>

#include "engine/plan/plan.h"

namespace fenc {

struct PlanSummary {
  std::string name;
  std::string version;
  const Plan* plan = nullptr;  // Null for a model that did not load.
  std::string error;
};

std::string DescribeAsJson(std::span<const PlanSummary> models);
std::string DescribeAsText(std::span<const PlanSummary> models);

}  // namespace fenc
