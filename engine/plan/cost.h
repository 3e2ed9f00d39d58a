// The cost model: roughly how long work takes. It decides on which device a call runs, on which
// thread, and on how many cores.
#pragma once

#include <chrono>

#include "engine/plan/plan.h"
#include "kernels/core/step.h"

namespace fenc {

struct Binding;
struct ImageFile;

using Cost = std::chrono::duration<double, std::nano>;

// On one core.
Cost CpuCostOf(const Step& step, const PlanNode& node, const Plan& plan);

// How many shares to cut a step into, if it has this cost and that many threads may work on it.
int SharesFor(Cost cpu_cost, int threads);

// Whether a call that is bound for the GPU is answered sooner there than by the CPU's cores.
bool GpuIsSooner(const Binding& binding, int64_t input_bytes, int cores);

// How long a call keeps a worker busy, from what the work on each device would cost a core.
Cost CostToWorker(const PerDevice<Cost>& cpu_cost);

Cost CostOfDecoding(const ImageFile& file);
// Of laying out the text that goes to the GPU.
Cost CostOfPacking(const Binding& binding);
Cost CostOfCopying(int64_t bytes);

}  // namespace fenc
