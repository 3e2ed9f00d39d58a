#include <algorithm>
#include <deque>
#include <iostream>
#include <vector>

#include <spdlog/spdlog.h>

#include "base/quote.h"
#include "base/status.h"
#include "engine/plan/describe.h"
#include "engine/repository/choice.h"
#include "engine/repository/settings_watch.h"
#include "server/commands.h"
#include "server/models/load.h"
#include "server/models/packing.h"

namespace fenc {
namespace {

absl::StatusOr<std::vector<Choice>> ChooseInLoadOrder(const std::filesystem::path& repository) {
  FENC_ASSIGN_OR_RETURN(Scan scan, ScanRepository(repository));
  std::vector<Choice> choices;
  for (const FoundModel& model : scan.models) {
    SettingsWatch settings;
    const absl::Status read = settings.Update(model, kUsualWaits, scan.notes);
    Choice choice = ChooseVersions(
        model, read.ok() ? absl::StatusOr<SettingsText>(*settings.last_good()) : read, scan.notes);
    if (!choice.candidates.empty()) choices.push_back(std::move(choice));
  }
  for (const std::string& note : scan.notes) spdlog::warn("{}", note);
  if (choices.empty()) return Invalid("no models in ", Quote(repository.string()));
  std::ranges::stable_sort(choices, {}, &Choice::LoadOrder);
  return choices;
}

absl::StatusOr<Plan> PlanAndPack(const ModelSource& source, const PlanOptions& options,
                                 const PerDevice<int64_t>& budget, Packing& packing) {
  Attempt attempt{{budget}, {.waits = kUsualWaits}};
  FENC_ASSIGN_OR_RETURN(PlannedVersion version, PlanModel(source, options, attempt));
  PlannedModel& planned = version.planned;
  FENC_RETURN_IF_ERROR(
      packing.Add({source.name, source.version, attempt.peak_bytes, MemoryOf(planned.plan)}));
  // A plan for the GPU may be checked where there is none, so only the CPU's is tested.
  PlannedModel& for_cpu = planned.on_cpu != nullptr ? *planned.on_cpu : planned;
  if (!for_cpu.plan.self_test.empty() && !for_cpu.plan.Uses(Device::kCuda)) {
    const Engine engine({.device = Device::kCpu});
    FENC_RETURN_IF_ERROR(engine.LoadPlanned({for_cpu.plan, for_cpu.indexes}).status());
  }
  return std::move(planned.plan);
}

}  // namespace

absl::Status Check(const Options& options) {
  FENC_ASSIGN_OR_RETURN(const std::vector<Choice> choices, ChooseInLoadOrder(options.repository));
  Backends backends;
  if (!options.device) {
    FENC_ASSIGN_OR_RETURN(const Engine engine, StartEngine(options));
    backends = engine.runtime().backends();
  }
  const Device device =
      options.device.value_or(backends.cuda != nullptr ? Device::kCuda : Device::kCpu);
  const PerDevice<int64_t> budget = BudgetOf(options, backends);

  Packing packing(budget);
  std::deque<Plan> plans;
  std::vector<PlanSummary> summaries;
  absl::Status first_failure;
  for (const Choice& choice : choices) {
    int64_t places = choice.count;
    for (const ModelSource& source : choice.candidates) {
      absl::StatusOr<Plan> plan = PlanAndPack(source, options.PlanFor(device), budget, packing);
      const absl::Status status = plan.status();
      summaries.push_back({source.name, source.version,
                           status.ok() ? &plans.emplace_back(*std::move(plan)) : nullptr,
                           std::string(status.message())});
      // A server would fall back on an older version, but the one that was meant is broken.
      if (!choice.optional) first_failure.Update(Annotate(status, "model ", Quote(source.name)));
      if (status.ok() && --places == 0) break;
    }
  }
  std::ranges::stable_sort(summaries, {}, &PlanSummary::name);
  std::cout << (options.json ? DescribeAsJson(summaries) + "\n" : DescribeAsText(summaries))
            << std::flush;
  return first_failure;
}

}  // namespace fenc
