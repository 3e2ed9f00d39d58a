#include <deque>
#include <iostream>
#include <vector>

#include <spdlog/spdlog.h>

#include "kernels/core/status_macros.h"
#include "server/commands.h"
#include "server/graph/quote.h"
#include "server/models/load.h"
#include "server/models/settings.h"
#include "server/plan/describe.h"

namespace fenc {

absl::Status Check(const Options& options) {
  FENC_ASSIGN_OR_RETURN(const Scan scan, ScanRepository(options.repository));
  for (const std::string& note : scan.notes) spdlog::warn("{}", note);
  if (scan.models.empty()) return Invalid("no models in ", Quote(options.repository.string()));

  Backends backends;
  if (!options.device) {
    FENC_ASSIGN_OR_RETURN(backends, OpenBackends(options));
  }
  const Device device =
      options.device.value_or(backends.cuda != nullptr ? Device::kCuda : Device::kCpu);
  MemoryBudget budget{BudgetOf(options, backends)};

  std::deque<Plan> plans;
  std::vector<PlanSummary> summaries;
  absl::Status first_failure;
  for (const FoundModel& model : scan.models) {
    // If the settings cannot be read, planning says why.
    for (const ModelSource& source :
         VersionsToServe(model).value_or(std::vector{model.versions.front()})) {
      ModelFiles files;
      absl::StatusOr<PlannedModel> planned =
          PlanModel(source, options.PlanFor(device), files, budget);
      const Plan* plan = planned.ok() ? &plans.emplace_back(std::move(planned->plan)) : nullptr;
      if (plan != nullptr) budget.Hold(*plan);
      summaries.push_back(
          {source.name, source.version, plan, std::string(planned.status().message())});
      first_failure.Update(Annotate(planned.status(), "model ", Quote(source.name)));
    }
  }
  std::cout << (options.json ? DescribeAsJson(summaries) + "\n" : DescribeAsText(summaries))
            << std::flush;
  return first_failure;
}

}  // namespace fenc
