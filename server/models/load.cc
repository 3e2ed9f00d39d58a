#include "server/models/load.h"

#include "base/status.h"
#include "engine/plan/describe.h"
#include "engine/runtime/runtime.h"

namespace fenc {

absl::StatusOr<std::shared_ptr<ServedModel>> LoadModel(const ModelSource& source,
                                                       const PlanOptions& defaults,
                                                       const Engine& engine, Attempt& attempt) {
  attempt.may_stop_at_bad_update = true;  // The model's follower reports it.
  FENC_ASSIGN_OR_RETURN(PlannedVersion version, PlanModel(source, defaults, attempt));
  auto& [settings, planned, fingerprint, updates] = version;
  if (planned.plan.Uses(Device::kCuda) && engine.runtime().backends().cuda == nullptr) {
    return absl::FailedPreconditionError(
        "fenc.yaml says \"device: cuda\", but this server is not using a GPU");
  }

  FENC_ASSIGN_OR_RETURN(Model loaded,
                        engine.LoadPlanned(std::move(planned), settings.gpu_min_bytes));
  FENC_RETURN_IF_ERROR(loaded.WarmUp());
  auto model = std::make_shared<ServedModel>(std::move(loaded), std::move(updates));
  model->name = source.name;
  model->version = source.version;
  model->fingerprint = fingerprint;
  model->max_queue_delay = settings.max_queue_delay;
  model->plan_json = DescribeAsJson({{PlanSummary{source.name, source.version, &model->plan()}}});
  return model;
}

}  // namespace fenc
