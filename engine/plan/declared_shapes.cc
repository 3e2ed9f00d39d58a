// Inference at load leaves a size free wherever it follows from an input's free size, as after a
// crop to a fixed square. An exporter often knows better, and often is wrong, so what it declares
// is tried out.

#include <algorithm>
#include <numeric>

#include "engine/ops/routine.h"
#include "engine/plan/binding.h"
#include "engine/plan/passes.h"

namespace fenc {
namespace {

// The types of the outputs when the inputs' free sizes are these. Empty if the model refuses them.
Types OutputsFor(const Plan& plan, int64_t rows, int64_t side) {
  constexpr int64_t kMaxBytes = 64 << 20;
  Signature signature{.outputs = std::vector<int>(plan.outputs.size())};
  std::iota(signature.outputs.begin(), signature.outputs.end(), 0);
  for (const Port& input : plan.inputs) {
    const Value& value = plan.values[input.value];
    if (value.type.any_rank || value.is_parameter || input.hints.holds_files) return {};
    Shape& shape = signature.inputs.emplace_back(value.type.shape);
    if (!shape.empty() && shape[0] == kFreeDim) shape[0] = rows;
    std::ranges::replace(shape, kFreeDim, side);
  }
  const absl::StatusOr<Binding> binding = Bind(plan, signature, kMaxBytes);
  return binding.ok() ? binding->outputs : Types{};
}

// `known`, with the sizes that only `declared` has.
TensorType Completed(TensorType known, const TensorType& declared) {
  if (known.any_rank) return declared;
  for (int axis = 0; axis < known.rank(); ++axis) {
    if (known.shape[axis] == kFreeDim) known.shape[axis] = declared.shape[axis];
  }
  return known;
}

}  // namespace

void KeepDeclaredShapes(Plan& plan) {
  std::vector<Types> trials;
  for (size_t i = 0; i < plan.outputs.size(); ++i) {
    const Port& output = plan.outputs[i];
    TensorType& type = plan.values[output.value].type;
    if (!output.declared_type || output.declared_type->any_rank ||
        std::ranges::count(plan.inputs, output.value, &Port::value) > 0)
      continue;
    TensorType completed = Completed(type, *output.declared_type);
    if (completed == type) continue;
    // Only a run could try these. The usual mistake is a number of rows, that of the example.
    if (plan.values[output.value].is_late) {
      if (completed.rank() == 0) continue;
      completed.shape[0] = type.any_rank ? kFreeDim : type.shape[0];
      type = completed;
      continue;
    }
    if (trials.empty())
      trials = {OutputsFor(plan, 2, 192), OutputsFor(plan, 3, 320), OutputsFor(plan, 5, 8)};
    int64_t agreeing = 0;
    int64_t bound = 0;
    for (const Types& trial : trials) {
      bound += trial.empty() ? 0 : 1;
      agreeing += !trial.empty() && Matches(completed, trial[i]) ? 1 : 0;
    }
    if (bound >= 2 && agreeing == bound) type = completed;
  }
}

}  // namespace fenc
