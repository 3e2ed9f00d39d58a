#include <algorithm>
#include <ranges>

#include "base/status.h"
#include "engine/plan/image_map.h"
#include "engine/plan/passes.h"

namespace fenc {

absl::Status MarkParameters(Plan& plan) {
  const auto is_parameter = [&](ValueId id) { return plan.values[id].is_parameter; };
  for (PlanNode& node : std::views::reverse(plan.nodes)) {
    const bool reads_only_shapes = node.operation->traits().shape_reader != nullptr;
    node.runs_at_binding = reads_only_shapes || std::ranges::any_of(node.outputs, is_parameter);
    if (reads_only_shapes) continue;
    const ImageMap* map = node.operation->traits().image_map;
    if (node.runs_at_binding && map != nullptr && !map->is_from_sizes()) {
      return Unsupported(Label(node),
                         ": a shape may depend on images' sizes, but not on their pixels");
    }
    for (size_t i = map != nullptr ? 1 : 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kNoValue || !(node.runs_at_binding || node.operation->IsParameter(i)))
        continue;
      Value& value = plan.values[node.inputs[i]];
      if (value.type.dtype == DataType::kBytes)
        return Unsupported(Label(node), ": a shape cannot depend on strings");
      value.is_parameter = true;
    }
  }
  return absl::OkStatus();
}

}  // namespace fenc
