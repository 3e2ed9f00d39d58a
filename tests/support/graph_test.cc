#include "tests/support/graph_test.h"

#include <cmath>

#include "tests/support/prepare.h"

namespace fenc {

Literal TensorOf(const TensorType& type, const std::vector<double>& values) {
  Literal tensor{type, HostBuffer::Allocate(ByteSize(type).value()).value()};
  for (int64_t i = 0; i < tensor.size(); ++i)
    StoreWord(type.dtype, tensor.data.data(), i, ConvertedWord(values.at(i), type.dtype));
  return tensor;
}

GraphResult GraphTest::RunAsPlanned(const std::string& output, const std::vector<Literal>& data,
                                    const PlanOptions& options) {
  const absl::StatusOr<Model> model = graph.Load({output}, backends, options);
  if (!model.ok()) return {{model.status()}};
  GraphResult result;
  for (const PlanNode& node : model->plan().nodes) {
    if (model->plan().IsStep(node)) result.kinds.emplace_back(node.operation->traits().kind);
  }
  std::vector<HostBuffer> texts;
  const absl::StatusOr<Call> call = PrepareWith(*model, data, texts);
  if (!call.ok()) return {{call.status()}};
  const Literal reply{call->output_type(0), HostBuffer::Allocate(call->output_bytes(0)).value()};
  void* outputs[] = {reply.data.data()};
  // One executor for all of a test's models, as a server's worker has.
  if (executor_ == nullptr) executor_ = Executor::Create(backends).value();
  result.outcome = executor_->Run(call->JobFor(outputs));
  result.shape = reply.type.shape;
  for (const double value : Operand{reply.type, true, reply.data}.Reals())
    result.values.push_back(std::isnan(value) ? kNanMarker : value);
  return result;
}

}  // namespace fenc
