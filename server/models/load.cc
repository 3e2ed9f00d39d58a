#include "server/models/load.h"

#include "kernels/core/status_macros.h"
#include "server/models/settings.h"
#include "server/onnx/import.h"
#include "server/plan/describe.h"

namespace fenc {
namespace {

constexpr int64_t kMostSettingsBytes = 64 << 10;

absl::flat_hash_map<std::string, int> PositionsOf(const std::vector<Port>& ports) {
  absl::flat_hash_map<std::string, int> positions;
  for (int i = 0; i < std::ssize(ports); ++i) positions[ports[i].name] = i;
  return positions;
}

absl::StatusOr<Settings> ReadSettings(const ModelSource& source, const PlanOptions& defaults,
                                      ModelFiles& files) {
  FENC_RETURN_IF_ERROR(source.problem);
  const std::filesystem::path file = source.folder / "fenc.yaml";
  if (!files.Exists(file)) return Settings{defaults};
  FENC_ASSIGN_OR_RETURN(const HostBuffer text, files.ReadWhole(file, kMostSettingsBytes));
  absl::StatusOr<Settings> settings =
      ParseSettings(std::string(text.data<char>(), text.size()), defaults);
  return settings.ok() ? settings : Annotate(settings.status(), "fenc.yaml");
}

absl::StatusOr<PlannedModel> PlanWith(const Settings& settings, const ModelSource& source,
                                      ModelFiles& files) {
  FENC_ASSIGN_OR_RETURN(Graph graph, ImportOnnx(source.file, files));
  PlanOptions options = settings.plan;
  options.has_cudnn = HasCudnn;
  FENC_ASSIGN_OR_RETURN(PlannedModel planned, MakePlan(std::move(graph), options));
  if (settings.max_queue_delay.count() > 0 && !planned.plan.row_wise)
    planned.plan.warnings.emplace_back(
        "max_queue_delay has no effect, as the model is not proved row-wise");
  return planned;
}

}  // namespace

absl::StatusOr<PlannedModel> PlanModel(const ModelSource& source, const PlanOptions& defaults,
                                       ModelFiles& files) {
  FENC_ASSIGN_OR_RETURN(const Settings settings, ReadSettings(source, defaults, files));
  return PlanWith(settings, source, files);
}

absl::StatusOr<std::shared_ptr<const Model>> LoadModel(const ModelSource& source,
                                                       const PlanOptions& defaults,
                                                       const Backends& backends,
                                                       ServerObserver& observer,
                                                       ModelFiles& files) {
  FENC_ASSIGN_OR_RETURN(const Settings settings, ReadSettings(source, defaults, files));
  FENC_ASSIGN_OR_RETURN(PlannedModel planned, PlanWith(settings, source, files));
  if (planned.plan.Uses(Device::kCuda) && backends.cuda == nullptr) {
    return absl::FailedPreconditionError(
        "fenc.yaml says \"device: cuda\", but this server is not using a GPU");
  }

  auto model = std::make_shared<Model>();
  model->name = source.name;
  model->version = source.version;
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
  model->observer = observer.ModelLoaded(source.name, source.version, plan);
  return model;
}

}  // namespace fenc
