#include "server/models/load.h"

#include <algorithm>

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

}  // namespace

absl::StatusOr<PlannedModel> PlanModel(const ModelSource& source, const PlanOptions& defaults,
                                       ModelFiles& files) {
  FENC_RETURN_IF_ERROR(source.problem);
  absl::StatusOr<PlanOptions> options = defaults;
  if (const auto settings = source.folder / "fenc.yaml"; files.Exists(settings)) {
    FENC_ASSIGN_OR_RETURN(const HostBuffer text, files.ReadWhole(settings, kMostSettingsBytes));
    options = ApplySettings(std::string(text.data<char>(), text.size()), defaults);
    if (!options.ok()) return Annotate(options.status(), "fenc.yaml");
  }
  FENC_ASSIGN_OR_RETURN(Graph graph, ImportOnnx(source.file, files));
  options->has_cudnn = HasCudnn;
  return MakePlan(std::move(graph), *options);
}

absl::StatusOr<std::shared_ptr<const Model>> LoadModel(const ModelSource& source,
                                                       const PlanOptions& defaults,
                                                       const Backends& backends,
                                                       ServerObserver& observer,
                                                       ModelFiles& files) {
  FENC_ASSIGN_OR_RETURN(PlannedModel planned, PlanModel(source, defaults, files));
  const auto lacks_backend = [&](const auto& part) { return backends[part.device] == nullptr; };
  if (std::ranges::any_of(planned.plan.nodes, lacks_backend) ||
      std::ranges::any_of(planned.plan.tables, lacks_backend)) {
    return absl::FailedPreconditionError(
        "fenc.yaml says \"device: cuda\", but this server is not using a GPU");
  }

  auto model = std::make_shared<Model>();
  model->name = source.name;
  model->version = source.version;
  FENC_ASSIGN_OR_RETURN(model->program, Program::Create(std::move(planned), backends));
  const Plan& plan = model->plan();
  model->plan_json = DescribeAsJson({{PlanSummary{source.name, source.version, &plan}}});
  model->inputs = PositionsOf(plan.inputs);
  model->outputs = PositionsOf(plan.outputs);
  model->observer = observer.ModelLoaded(source.name, source.version, plan);
  return model;
}

}  // namespace fenc
