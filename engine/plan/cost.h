// Roughly how long a step takes on one core. It decides where a request runs, and on how many.
#pragma once

#include <chrono>

#include "engine/plan/plan.h"
#include "kernels/core/step.h"

namespace fenc {

using Cost = std::chrono::duration<double, std::nano>;

Cost CpuCostOf(const Step& step, const PlanNode& node, const Plan& plan);

}  // namespace fenc
