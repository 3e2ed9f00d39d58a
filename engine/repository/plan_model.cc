#include "engine/repository/plan_model.h"

#include <algorithm>

#include "base/quote.h"
#include "base/status.h"
#include "engine/onnx/digest.h"
#include "engine/onnx/import.h"
#include "engine/repository/choice.h"
#include "engine/repository/settings_watch.h"
#include "engine/runtime/backend.h"

namespace fenc {
namespace {

constexpr int kMaxTries = 3;

// Every load builds its indexes with all the updates in them.
absl::Status FoldUpdates(const ModelSource& source, const Attempt& attempt, Graph& graph,
                         UpdateLog& updates, std::vector<std::string>& warnings) {
  FENC_ASSIGN_OR_RETURN(updates, UpdateLog::Of(source.file, graph, attempt.files));
  const UpdateLog::News news = updates.ReadOn();
  // A compaction may have taken the updates from under the model that was read.
  if (attempt.files.Changed()) return StillChanging();
  if (!attempt.may_stop_at_bad_update) FENC_RETURN_IF_ERROR(news.trouble);
  if (news.of_other_lineages > 0) {
    warnings.push_back(absl::StrCat(
        "ignoring ", news.of_other_lineages, " .delta file(s) that were written for an earlier ",
        Quote(source.file.filename().string()), "; make those updates again, or delete the files"));
  }
  if (news.deltas.empty()) return absl::OkStatus();
  FENC_RETURN_IF_ERROR(
      attempt.budget.CheckRoom(Device::kCpu, EstimatePeakBytes(graph) + 2 * news.bytes));
  return updates.Fold(news, graph);
}

// Clients keep these for as long as the fingerprint stays the same.
std::string DescribeStandIns(const Plan& plan) {
  std::string text;
  for (const Port& input : plan.inputs) {
    for (const StandIns* list : {&input.hints.null, &input.hints.empty_text}) {
      for (const std::optional<KeyValue>& key : *list) {
        if (key) std::visit([&](const auto& value) { absl::StrAppend(&text, "=", value); }, *key);
        text += ",";
      }
    }
  }
  return text;
}

absl::StatusOr<PlannedModel> ReadAndPlan(const ModelSource& source, const Settings& settings,
                                         Attempt& attempt, UpdateLog& updates) {
  const auto admit = [&attempt](int64_t bytes) {
    attempt.peak_bytes = std::max(attempt.peak_bytes, bytes);
    return attempt.budget.CheckRoom(Device::kCpu, bytes);
  };
  ModelFiles& files = attempt.files = ModelFiles(admit);
  FENC_ASSIGN_OR_RETURN(Graph graph, ImportOnnx(source.file, files, admit));
  // If some data could not be read, planning says so, and names the node that needs it.
  const bool all_read = files.data_failure().ok();
  std::vector<std::string> warnings;
  const absl::Status whole = CheckWhole(files, attempt.caution, warnings);
  if (all_read) FENC_RETURN_IF_ERROR(whole);
  const absl::Status folded = FoldUpdates(source, attempt, graph, updates, warnings);
  if (all_read) FENC_RETURN_IF_ERROR(folded);
  FENC_RETURN_IF_ERROR(ApplyReshapes(settings.reshapes, graph, warnings));
  FENC_RETURN_IF_ERROR(admit(EstimatePeakBytes(graph)));

  absl::StatusOr<PlannedModel> planned = MakePlan(std::move(graph), settings.plan, files);
  FENC_RETURN_IF_ERROR(planned.status());
  FENC_RETURN_IF_ERROR(whole);
  FENC_RETURN_IF_ERROR(folded);
  // Indexes are built on the host, so this figure is exact, and nothing is on the GPU yet.
  FENC_RETURN_IF_ERROR(attempt.budget.CheckRoom(Device::kCuda, MemoryOf(planned->plan).cuda));
  planned->plan.update = updates.position().number;
  if (settings.max_queue_delay.count() > 0 && !planned->plan.row_wise)
    warnings.emplace_back("max_queue_delay has no effect, as the model is not proved row-wise");
  std::ranges::move(warnings, std::back_inserter(planned->plan.warnings));
  return planned;
}

}  // namespace

absl::StatusOr<PlannedVersion> PlanModel(const ModelSource& source, const PlanOptions& defaults,
                                         Attempt& attempt) {
  FENC_RETURN_IF_ERROR(source.problem);
  FENC_ASSIGN_OR_RETURN(Settings settings, ParseSettingsFiles(source.settings, defaults));
  settings.plan.has_cudnn = HasCudnn;
  settings.plan.device = attempt.device.value_or(settings.plan.device);
  // A writer that publishes in one step may remove the old data just after the old model was read.
  for (int tries = 0; tries < kMaxTries; ++tries) {
    UpdateLog updates;
    absl::StatusOr<PlannedModel> planned = ReadAndPlan(source, settings, attempt, updates);
    if (planned.ok()) {
      std::string fingerprint = Sha1Of(attempt.files.Digest() + DescribeAnswers(settings) +
                                       DescribeStandIns(planned->plan));
      return PlannedVersion{std::move(settings), *std::move(planned), std::move(fingerprint),
                            std::move(updates)};
    }
    FENC_RETURN_IF_ERROR(CheckNoWriter(attempt.files));
    if (!attempt.files.Changed()) return planned.status();
  }
  return StillChanging();
}

absl::StatusOr<ModelSource> FindVersion(const std::filesystem::path& path) {
  FENC_ASSIGN_OR_RETURN(const NamedModel named, FindModel(path));
  std::vector<std::string> notes;
  SettingsWatch settings;
  FENC_RETURN_IF_ERROR(settings.Update(named.model, kUsualWaits, notes));
  const Choice choice = ChooseVersions(named.model, *settings.last_good(), notes,
                                       /*follow_pins=*/!named.is_one_version);
  if (choice.candidates.empty())
    return absl::NotFoundError("it holds no model.onnx, and no version folder with one");
  return choice.candidates.front();
}

}  // namespace fenc
