#include "server/plan/passes.h"

namespace fenc {

void Place(Plan& plan, Device target) {
  for (PlanNode& node : plan.nodes) {
    node.device = node.info->runs_on_gpu ? target : Device::kCpu;
    for (const int table : node.tables) plan.tables[table].device = node.device;
  }
}

}  // namespace fenc
