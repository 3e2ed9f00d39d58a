#include "engine/engine.h"

#include "base/quote.h"
#include "base/status.h"
#include "engine/loaded_model.h"
#include "engine/onnx/import.h"
#include "engine/planner.h"
#include "engine/repository/plan_model.h"

namespace fenc {
namespace {

PlanOptions OptionsFor(const Runtime& runtime, const TableOptions& tables) {
  const bool has_gpu = runtime.backends().cuda != nullptr;
  return {.device = has_gpu ? Device::kCuda : Device::kCpu,
          .also_on_cpu = has_gpu && !runtime.options().device,
          .tables = tables,
          .has_cudnn = HasCudnn};
}

Ports PortsOf(const Plan& plan, const std::vector<Port>& declared) {
  Ports ports;
  for (const Port& port : declared) {
    ports.positions[port.name] = static_cast<int>(ports.list.size());
    ports.list.push_back({port.name, plan.TypeOf(port)});
  }
  return ports;
}

}  // namespace

Engine::Engine(const EngineOptions& options) : runtime_(std::make_shared<Runtime>(options)) {}

absl::Status Engine::Start() const { return runtime_->Start(); }

absl::StatusOr<Model> Engine::Load(const std::filesystem::path& path,
                                   const std::vector<std::string>& outputs) const {
  FENC_RETURN_IF_ERROR(Start());
  absl::StatusOr<Model> model = LoadPath(path, outputs);
  if (!model.ok()) return Annotate(model.status(), Printable(path.string()));
  return model;
}

absl::StatusOr<Model> Engine::LoadPath(const std::filesystem::path& path,
                                       const std::vector<std::string>& outputs) const {
  FENC_ASSIGN_OR_RETURN(ModelSource source, FindVersion(path));
  // As a setting, they stay with the model when it is saved or pickled.
  if (!outputs.empty()) source.settings.yaml = WithOutputs(source.settings.yaml, outputs);
  Attempt attempt{.caution = {.waits = kUsualWaits}, .device = runtime_->options().device};
  FENC_ASSIGN_OR_RETURN(PlannedVersion version,
                        PlanModel(source, OptionsFor(*runtime_, {}), attempt));
  if (version.planned.plan.Uses(Device::kCuda) && runtime_->backends().cuda == nullptr) {
    return absl::FailedPreconditionError(
        absl::StrCat("fenc.yaml says \"device: cuda\", but there is no usable GPU (",
                     runtime_->gpu_failure().message(), "); ask for the CPU"));
  }
  FENC_ASSIGN_OR_RETURN(const auto model,
                        Upload(std::move(version.planned), version.settings.gpu_min_bytes));
  model->origin = {source, attempt.files.files(), std::move(version.fingerprint),
                   version.updates.PathsRead(), version.updates.position().id};
  return Model(model);
}

absl::StatusOr<Model> Engine::LoadBytes(std::string_view onnx, const TableOptions& tables) const {
  FENC_RETURN_IF_ERROR(Start());
  FENC_ASSIGN_OR_RETURN(Graph graph, ImportOnnxBytes(onnx));
  FENC_ASSIGN_OR_RETURN(PlannedModel planned,
                        MakePlan(std::move(graph), OptionsFor(*runtime_, tables)));
  return LoadPlanned(std::move(planned));
}

absl::StatusOr<Model> Engine::LoadPlanned(PlannedModel planned,
                                          std::optional<int64_t> gpu_min_bytes) const {
  FENC_RETURN_IF_ERROR(Start());
  FENC_ASSIGN_OR_RETURN(const auto model, Upload(std::move(planned), gpu_min_bytes));
  return Model(model);
}

absl::StatusOr<std::shared_ptr<LoadedModel>> Engine::Upload(
    PlannedModel planned, std::optional<int64_t> gpu_min_bytes) const {
  const Backends& backends = runtime_->backends();
  if (planned.plan.Uses(Device::kCuda) && backends.cuda == nullptr)
    return absl::FailedPreconditionError("the plan is for a GPU, but the engine is not using one");
  if (!planned.plan.image_maps.empty() && planned.plan.Uses(Device::kCuda) &&
      !planned.plan.image_settings.exact_pixels.value_or(false)) {
    if (const absl::Status lacking = backends.cuda->jpeg_decoder().status(); !lacking.ok()) {
      planned.plan.warnings.push_back(
          absl::StrCat("its JPEG files are decoded on the CPU: ", lacking.message()));
    }
  }
  auto model = std::make_shared<LoadedModel>();
  const std::unique_ptr<PlannedModel> planned_overrides = std::move(planned.for_overrides);
  model->runtime = runtime_;
  model->gpu_min_bytes = gpu_min_bytes;
  if (planned.on_cpu != nullptr) {
    FENC_ASSIGN_OR_RETURN(model->on_cpu,
                          Program::Create(std::move(*planned.on_cpu), backends, &model->latest));
  }
  FENC_ASSIGN_OR_RETURN(model->main, Program::Create(std::move(planned), backends, &model->latest));
  if (planned_overrides != nullptr) {
    FENC_ASSIGN_OR_RETURN(model->for_overrides,
                          Program::Create(std::move(*planned_overrides), backends, &model->latest));
  }
  const Plan& plan = model->main->plan();
  model->inputs = PortsOf(plan, plan.inputs);
  model->outputs = PortsOf(plan, plan.outputs);
  model->unknown_keys = std::vector<std::atomic<int64_t>>(plan.tables.size());
  const auto may_fail = [](const PlanNode& node) { return node.operation->traits().may_fail; };
  if (plan.Uses(Device::kCuda) && std::ranges::none_of(plan.tables, &PlanTable::unknown_fails) &&
      std::ranges::none_of(plan.nodes, may_fail) && model->for_overrides == nullptr) {
    const HostBuffer zeros = HostBuffer::Of(std::vector<StepStatus>(plan.tables.size()));
    FENC_ASSIGN_OR_RETURN(model->gpu_totals, backends.cuda->Upload(zeros));
  }
  FENC_RETURN_IF_ERROR(Model(model).RunSelfTest());
  return model;
}

}  // namespace fenc
