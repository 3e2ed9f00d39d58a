#include "server/models/load.h"

#include "kernels/core/status_macros.h"
#include "server/models/settings.h"
#include "server/onnx/import.h"
#include "server/plan/describe.h"

namespace fenc {
namespace {

absl::flat_hash_map<std::string, int> PositionsOf(const std::vector<Port>& ports) {
  absl::flat_hash_map<std::string, int> positions;
  for (int i = 0; i < std::ssize(ports); ++i) positions[ports[i].name] = i;
  return positions;
}

struct Prepared {
  Settings settings;
  PlannedModel planned;
};

absl::StatusOr<Prepared> Prepare(const ModelSource& source, const PlanOptions& defaults,
                                 ModelFiles& files, const MemoryBudget& budget) {
  files = ModelFiles([budget](int64_t bytes) { return budget.CheckRoom(Device::kCpu, bytes); });
  FENC_RETURN_IF_ERROR(source.problem);
  FENC_ASSIGN_OR_RETURN(Settings settings, ReadSettings(source, defaults, files));
  FENC_ASSIGN_OR_RETURN(Graph graph, ImportOnnx(source.file, files));
  FENC_RETURN_IF_ERROR(budget.CheckRoom(Device::kCpu, EstimatePeakBytes(graph)));
  settings.plan.has_cudnn = HasCudnn;
  FENC_ASSIGN_OR_RETURN(PlannedModel planned, MakePlan(std::move(graph), settings.plan));
  // Indexes are built on the host, so this figure is exact, and nothing is on the GPU yet.
  FENC_RETURN_IF_ERROR(budget.CheckRoom(Device::kCuda, MemoryOf(planned.plan).cuda));
  if (settings.max_queue_delay.count() > 0 && !planned.plan.row_wise) {
    planned.plan.warnings.emplace_back(
        "max_queue_delay has no effect, as the model is not proved row-wise");
  }
  return Prepared{std::move(settings), std::move(planned)};
}

}  // namespace

absl::StatusOr<PlannedModel> PlanModel(const ModelSource& source, const PlanOptions& defaults,
                                       ModelFiles& files, const MemoryBudget& budget) {
  FENC_ASSIGN_OR_RETURN(Prepared prepared, Prepare(source, defaults, files, budget));
  return std::move(prepared.planned);
}

absl::StatusOr<std::shared_ptr<Model>> LoadModel(const ModelSource& source,
                                                 const PlanOptions& defaults,
                                                 const Backends& backends, ModelFiles& files,
                                                 const MemoryBudget& budget) {
  FENC_ASSIGN_OR_RETURN(Prepared prepared, Prepare(source, defaults, files, budget));
  auto& [settings, planned] = prepared;
  if (planned.plan.Uses(Device::kCuda) && backends.cuda == nullptr) {
    return absl::FailedPreconditionError(
        "fenc.yaml says \"device: cuda\", but this server is not using a GPU");
  }

  auto model = std::make_shared<Model>();
  model->name = source.name;
  model->version = source.version;
  model->fingerprint = files.Digest();
  Routes& routes = model->routes;
  routes.gpu_min_bytes = settings.gpu_min_bytes;
  routes.max_queue_delay = settings.max_queue_delay;
  if (planned.on_cpu != nullptr) {
    FENC_ASSIGN_OR_RETURN(routes.on_cpu, Program::Create(std::move(*planned.on_cpu), backends));
  }
  FENC_ASSIGN_OR_RETURN(routes.main, Program::Create(std::move(planned), backends));
  const Plan& plan = model->plan();
  model->plan_json = DescribeAsJson({{PlanSummary{source.name, source.version, &plan}}});
  model->inputs = PositionsOf(plan.inputs);
  model->outputs = PositionsOf(plan.outputs);
  return model;
}

}  // namespace fenc
