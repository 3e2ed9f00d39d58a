#include "tests/support/graph_test.h"

#include <cmath>

namespace fenc {

Literal TensorOf(const TensorType& type, const std::vector<double>& values) {
  Literal tensor{type, HostBuffer::Allocate(ByteSize(type).value()).value()};
  for (int64_t i = 0; i < tensor.size(); ++i)
    StoreWord(type.dtype, tensor.data.data(), i, ConvertedWord(values.at(i), type.dtype));
  return tensor;
}

GraphResult GraphTest::RunAsPlanned(const std::string& output, const std::vector<Literal>& data,
                                    const PlanOptions& options) {
  absl::StatusOr<PlannedModel> planned = graph.Plan({output}, options);
  if (!planned.ok()) return {{planned.status()}};
  const auto program = Program::Create(*std::move(planned), backends).value();
  GraphResult result;
  for (const PlanNode& node : program->plan().nodes) {
    if (program->plan().IsStep(node)) result.kinds.emplace_back(node.operation->kind());
  }
  Signature signature{.outputs = {0}};
  std::vector<const void*> inputs;
  for (const Literal& tensor : data) {
    signature.inputs.push_back(tensor.type.shape);
    if (program->plan().values[program->plan().inputs[inputs.size()].value].is_parameter)
      signature.parameters.emplace_back(tensor.data.data<char>(), tensor.data.size());
    inputs.push_back(tensor.data.data());
  }
  const auto binding = program->Bind(signature);
  if (!binding.ok()) return {{binding.status()}};
  const Literal reply{(*binding)->outputs[0],
                      HostBuffer::Allocate((*binding)->output_bytes[0]).value()};
  void* outputs[] = {reply.data.data()};
  if (executor_ == nullptr) executor_ = Executor::Create(backends).value();
  result.outcome = executor_->Run({program.get(), binding->get(), inputs, outputs});
  result.shape = reply.type.shape;
  for (const double value : Operand{reply.type, true, reply.data}.Reals())
    result.values.push_back(std::isnan(value) ? kNanMarker : value);
  return result;
}

}  // namespace fenc
