#include "server/plan/evaluate.h"

#include "kernels/core/status_macros.h"
#include "kernels/cpu/kernels.h"

namespace fenc {

std::vector<int> InputsOf(const Operation& operation, const Operands& inputs,
                          const LoweredStep& step) {
  if (step.only_input) return {*step.only_input};
  std::vector<int> positions;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (!operation.IsParameter(i)) positions.push_back(i);
  }
  return positions;
}

absl::StatusOr<std::vector<HostBuffer>> Evaluate(const Operation& operation, const Operands& inputs,
                                                 const Types& outputs) {
  if (const std::optional<Shape> sizes = operation.FromShape(inputs)) {
    return std::vector{Tensor::List({sizes->begin(), sizes->end()}).data};
  }
  if (operation.IsView(inputs)) return std::vector{*inputs[0].data};

  std::vector<HostBuffer> results;
  std::vector<void*> targets;
  for (const TensorType& type : outputs) {
    FENC_ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(type));
    if (bytes > kMostEvaluatedBytes)
      return Invalid(ToString(type), " is too large to decide a shape");
    FENC_ASSIGN_OR_RETURN(const HostBuffer buffer, HostBuffer::Allocate(bytes));
    targets.push_back(results.emplace_back(buffer).data());
  }
  if (results[0].size() == 0) return results;
  for (const LoweredStep& lowered : operation.Lower(inputs, outputs)) {
    std::vector<const void*> sources;
    for (const int i : InputsOf(operation, inputs, lowered))
      sources.push_back(inputs[i].data->data());
    StepStatus status;
    cpu::Run(lowered.step, {.inputs = sources, .outputs = targets, .status = &status});
    if (status.failed()) return IndexOutOfRange(lowered.step, status);
  }
  return results;
}

absl::Status IndexOutOfRange(const Step& step, const StepStatus& status) {
  return Invalid("the index ", status.culprit, " at position ", status.first_failing_element(),
                 " is out of range for an axis of size ", std::get<GatherStep>(step).size);
}

}  // namespace fenc
