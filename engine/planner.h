// Turns a graph into a plan and the indexes that the plan needs. It needs no GPU.
#pragma once

#include <optional>

#include <absl/status/statusor.h>

#include "engine/graph/graph.h"
#include "engine/plan/plan.h"

namespace fenc {

struct PlanOptions {
  Device device = Device::kCpu;
  std::optional<IndexKind> index;  // By default: sorted on the GPU, hash on the CPU.
  bool also_on_cpu = false;        // Beside a plan for the GPU, make one for the CPU.
  TableOptions tables;
  bool strict_placement = false;
  bool (*has_cudnn)() = nullptr;  // Asked only by a model that could use it.
  bool fuse = true;               // Off only to check that fusion changes nothing.
};

absl::StatusOr<PlannedModel> MakePlan(Graph graph, const PlanOptions& options);

}  // namespace fenc
