#include "frames/local_model.h"

#include <utility>

#include "base/status.h"
#include "engine/loaded_model.h"
#include "engine/plan/describe.h"

namespace fenc::frames {
namespace {

bool NeedsGpu(const Model& model) {
  return model.plan().Uses(Device::kCuda) && !model.plan().also_on_cpu;
}

}  // namespace

LocalModel::LocalModel(Model model) : model_(std::move(model)) {
  const ModelSource& source = model_.origin().source;
  plan_json_ = DescribeAsJson({{PlanSummary{source.name, source.version, &model_.plan()}}});
  schema_.model = source.name;
  for (const TensorInfo& input : model_.inputs())
    schema_.inputs.push_back({input.name, input.type});
  for (const TensorInfo& output : model_.outputs())
    schema_.outputs.push_back({output.name, output.type});
  // From the same JSON as a remote client reads, so that the two cannot come to differ.
  schema_.ReadPlan(plan_json_).IgnoreError();
}

absl::StatusOr<std::vector<Tensor>> LocalModel::Run(const Block& block) const {
  // Each core has just touched its block, and answers sooner than it could pass it to the GPU.
  CallOptions options{.prefer_cpu = block.is_one_of_many,
                      .on_one_thread = block.is_one_of_many,
                      .dictionaries = block.dictionaries};
  for (const PortSchema& output : block.outputs) options.outputs.emplace_back(output.name);
  FENC_ASSIGN_OR_RETURN(const Call call, model_.Prepare(block.inputs, options));
  return call.Run();
}

bool LocalModel::takes_offsets() const { return NeedsGpu(model_); }

int LocalModel::threads() const {
  constexpr int kMaxStreams = 4;  // More only wait for each other in the driver.
  return std::min(model_.runtime().cores(), NeedsGpu(model_) ? kMaxStreams : INT_MAX);
}

// A CPU's block stays in its core's cache. A GPU's must repay a copy for each input.
int64_t LocalModel::block_cells() const { return NeedsGpu(model_) ? 1 << 21 : 1 << 17; }

void LocalModel::RunShares(int count, absl::FunctionRef<void(Share)> work) const {
  model_.runtime().backends().cpu->RunShares(count, work);
}

}  // namespace fenc::frames
