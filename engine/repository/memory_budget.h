// How much memory models may hold, and how much one will need.
#pragma once

#include <cstdint>

#include <absl/status/status.h>

#include "engine/graph/graph.h"
#include "engine/plan/plan.h"

namespace fenc {

struct MemoryBudget {
  // RESOURCE_EXHAUSTED, with the numbers, if that much more would pass the budget.
  absl::Status CheckRoom(Device device, int64_t needed) const;

  void Hold(const Plan& plan);
  void Release(const Plan& plan);

  PerDevice<int64_t> bytes = {INT64_MAX, INT64_MAX};
  PerDevice<int64_t> held;  // By the models that are loaded.
};

// The most host memory that planning the graph will hold at once, the graph's own included. It
// errs on the high side for tables whose 64-bit numbers all fit in 32, or that are equal.
int64_t EstimatePeakBytes(const Graph& graph);

}  // namespace fenc
