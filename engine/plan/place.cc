// The GPU reads the strings of a model's inputs, but makes none. Whatever feeds a step on the host
// runs there too, so data crosses to the GPU at most once, and back once. ONNX Runtime's nodes are
// where it crosses back: what feeds them may be on the GPU, and what follows them stays on the
// host.

#include <algorithm>
#include <ranges>

#include "engine/plan/image_map.h"
#include "engine/plan/passes.h"

namespace fenc {
namespace {

// For each value: whether it is an input or a constant, or a view of one. The bytes of any other
// text are not known when a job takes its memory on the GPU.
std::vector<bool> FindGiven(const Plan& plan) {
  std::vector<bool> given(plan.values.size(), true);
  for (const PlanNode& node : plan.nodes) {
    const bool is_view = !node.runs_at_binding && !node.only_infers && !plan.IsStep(node);
    for (const ValueId id : node.outputs) given[id] = is_view && given[node.inputs[0]];
  }
  return given;
}

bool LacksGpuKernel(const Plan& plan, const PlanNode& node, const std::vector<bool>& given) {
  const Traits traits = node.operation->traits();
  // Arithmetic on sizes is done as it is bound.
  if (traits.image_map != nullptr) return traits.image_map->is_from_sizes();
  const auto is_text = [&](ValueId id) { return plan.OperandOf(id).dtype == DataType::kBytes; };
  const auto is_unreadable = [&](ValueId id) {
    return is_text(id) && !(traits.reads_text_on_gpu && given[id]);
  };
  return node.makes_strings || std::ranges::any_of(node.inputs, is_unreadable) ||
         std::ranges::any_of(node.outputs, is_text);
}

bool IsDelegated(const PlanNode& node) {
  const Traits traits = node.operation->traits();
  return traits.routine != nullptr && traits.text_cast == nullptr;
}

// For each value: whether ONNX Runtime has a part in it.
std::vector<bool> FindDelegated(const Plan& plan) {
  std::vector<bool> found(plan.values.size());
  for (const PlanNode& node : plan.nodes) {
    const bool follows = IsDelegated(node) || std::ranges::any_of(node.inputs, [&](ValueId id) {
                           return id != kNoValue && found[id];
                         });
    for (const ValueId id : node.outputs) found[id] = follows && !node.runs_at_binding;
  }
  return found;
}

}  // namespace

void Place(Plan& plan, Device target, bool (*has_cudnn)()) {
  for (PlanTable& table : plan.tables) table.device = target;
  std::vector<bool> read_on_host = FindDelegated(plan);
  const std::vector<bool> given = FindGiven(plan);
  // Fused steps may share a table, which then takes all of its readers to the host.
  for (bool moved_a_table = true; std::exchange(moved_a_table, false);) {
    for (PlanNode& node : std::views::reverse(plan.nodes)) {
      if (node.runs_at_binding || node.only_infers) continue;
      const bool on_host =
          LacksGpuKernel(plan, node, given) ||
          std::ranges::any_of(node.outputs, [&](ValueId id) { return read_on_host[id]; }) ||
          std::ranges::any_of(node.tables,
                              [&](int table) { return plan.tables[table].device == Device::kCpu; });
      node.device = on_host ? Device::kCpu : target;
      if (!on_host || IsDelegated(node)) continue;
      for (const ValueId id : node.inputs) {
        if (id != kNoValue) read_on_host[id] = true;
      }
      for (const int table : node.tables) {
        moved_a_table |= std::exchange(plan.tables[table].device, Device::kCpu) != Device::kCpu;
      }
    }
  }
  for (PlanTable& table : plan.tables) {
    if (table.value_type == DataType::kBytes) table.device = Device::kCpu;
  }
  for (PlanNode& node : plan.nodes) {
    if (const ImageMap* map = node.operation->traits().image_map) {
      node.operation = map->PlacedOn(node.device);
      node.image_map = static_cast<int>(plan.image_maps.size());
      plan.image_maps.push_back(static_cast<int>(&node - plan.nodes.data()));
    }
    if (node.device != Device::kCuda) continue;
    if (const CudnnCapable* capable = node.operation->traits().cudnn_capable) {
      OperationPtr faster = capable->ThroughCudnn(plan.OperandsOf(node.inputs));
      if (faster != nullptr && has_cudnn != nullptr && has_cudnn())
        node.operation = std::move(faster);
    }
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kNoValue || node.operation->IsParameter(i)) continue;
      // Text goes with each job.
      Value& value = plan.values[node.inputs[i]];
      value.read_on_gpu = value.type.dtype != DataType::kBytes;
    }
  }
}

}  // namespace fenc
