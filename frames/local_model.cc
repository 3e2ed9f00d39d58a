#include "frames/local_model.h"

#include <algorithm>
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
  const auto is_text = [](const PortSchema& port) { return port.type.dtype == DataType::kBytes; };
  if (block.is_one_of_many && call.device() == Device::kCuda && !call.has_late_outputs() &&
      std::ranges::none_of(block.outputs, is_text)) {
    // The GPU writes straight to pinned memory, while there is some, which saves the host a copy.
    options.output_memory = Memory::kPinned;
    FENC_ASSIGN_OR_RETURN(const Call direct, model_.Prepare(block.inputs, options));
    absl::StatusOr<std::vector<Tensor>> tensors = direct.Run();
    if (!absl::IsResourceExhausted(tensors.status())) return tensors;
  }
  return call.Run();
}

bool LocalModel::takes_offsets() const { return NeedsGpu(model_); }

// For a GPU too: the cores copy its inputs to pinned memory, and its outputs to columns.
int LocalModel::threads() const {
  constexpr int kMaxStreams = 16;  // More only wait for the bus.
  return std::min(model_.runtime().cores(), NeedsGpu(model_) ? kMaxStreams : INT_MAX);
}

// A CPU's block stays in its core's cache. A GPU's must repay a copy for each input.
int64_t LocalModel::block_cells() const { return NeedsGpu(model_) ? 1 << 20 : 1 << 17; }

void LocalModel::RunShares(int count, absl::FunctionRef<void(Share)> work) const {
  model_.runtime().backends().cpu->RunShares(count, work);
}

}  // namespace fenc::frames
