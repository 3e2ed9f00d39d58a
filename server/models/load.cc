#include "server/models/load.h"

#include <algorithm>

#include "base/status.h"
#include "engine/onnx/digest.h"
#include "engine/onnx/import.h"
#include "engine/plan/describe.h"
#include "engine/runtime/runtime.h"
#include "server/models/settings.h"

namespace fenc {
namespace {

constexpr int kMaxTries = 3;

absl::StatusOr<PlannedModel> ReadAndPlan(const ModelSource& source, const Settings& settings,
                                         Attempt& attempt) {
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
  FENC_RETURN_IF_ERROR(ApplyReshapes(settings.reshapes, graph, warnings));
  FENC_RETURN_IF_ERROR(admit(EstimatePeakBytes(graph)));

  absl::StatusOr<PlannedModel> planned = MakePlan(std::move(graph), settings.plan, files);
  FENC_RETURN_IF_ERROR(planned.status());
  FENC_RETURN_IF_ERROR(whole);
  // Indexes are built on the host, so this figure is exact, and nothing is on the GPU yet.
  FENC_RETURN_IF_ERROR(attempt.budget.CheckRoom(Device::kCuda, MemoryOf(planned->plan).cuda));
  if (settings.max_queue_delay.count() > 0 && !planned->plan.row_wise)
    warnings.emplace_back("max_queue_delay has no effect, as the model is not proved row-wise");
  std::ranges::move(warnings, std::back_inserter(planned->plan.warnings));
  return planned;
}

struct Prepared {
  Settings settings;
  PlannedModel planned;
};

absl::StatusOr<Prepared> Prepare(const ModelSource& source, const PlanOptions& defaults,
                                 Attempt& attempt) {
  FENC_RETURN_IF_ERROR(source.problem);
  FENC_ASSIGN_OR_RETURN(Settings settings, ParseSettingsFiles(source.settings, defaults));
  settings.plan.has_cudnn = HasCudnn;
  // A writer that publishes in one step may remove the old data just after the old model was read.
  for (int tries = 0; tries < kMaxTries; ++tries) {
    absl::StatusOr<PlannedModel> planned = ReadAndPlan(source, settings, attempt);
    if (planned.ok()) return Prepared{std::move(settings), *std::move(planned)};
    FENC_RETURN_IF_ERROR(CheckNoWriter(attempt.files));
    if (!attempt.files.Changed()) return planned.status();
  }
  return StillChanging();
}

}  // namespace

absl::StatusOr<PlannedModel> PlanModel(const ModelSource& source, const PlanOptions& defaults,
                                       Attempt& attempt) {
  FENC_ASSIGN_OR_RETURN(Prepared prepared, Prepare(source, defaults, attempt));
  return std::move(prepared.planned);
}

absl::StatusOr<std::shared_ptr<ServedModel>> LoadModel(const ModelSource& source,
                                                       const PlanOptions& defaults,
                                                       const Engine& engine, Attempt& attempt) {
  FENC_ASSIGN_OR_RETURN(Prepared prepared, Prepare(source, defaults, attempt));
  auto& [settings, planned] = prepared;
  if (planned.plan.Uses(Device::kCuda) && engine.runtime().backends().cuda == nullptr) {
    return absl::FailedPreconditionError(
        "fenc.yaml says \"device: cuda\", but this server is not using a GPU");
  }

  FENC_ASSIGN_OR_RETURN(Model loaded,
                        engine.LoadPlanned(std::move(planned), settings.gpu_min_bytes));
  FENC_RETURN_IF_ERROR(loaded.WarmUp());
  auto model = std::make_shared<ServedModel>(std::move(loaded));
  model->name = source.name;
  model->version = source.version;
  model->fingerprint = Sha1Of(attempt.files.Digest() + DescribeAnswers(settings));
  model->max_queue_delay = settings.max_queue_delay;
  model->plan_json = DescribeAsJson({{PlanSummary{source.name, source.version, &model->plan()}}});
  return model;
}

}  // namespace fenc
