#include "tests/support/graph_builder.h"

#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "engine/engine.h"
#include "engine/runtime/runtime.h"
#include "tests/support/target_test.h"

namespace fenc {

Literal Ints(const std::vector<int64_t>& values) {
  return {{DataType::kInt64, {std::ssize(values)}}, BufferOf(values)};
}

std::string GraphBuilder::Input(const TensorType& type) {
  graph_.inputs.push_back({absl::StrCat("input", graph_.inputs.size()), type});
  return graph_.inputs.back().name;
}

std::string GraphBuilder::Constant(const Literal& tensor) {
  std::string name = absl::StrCat("constant", graph_.constants.size());
  graph_.constants[name] = tensor;
  return name;
}

std::string GraphBuilder::Add(const std::string& op_type, const std::vector<std::string>& inputs,
                              const std::map<std::string, Attribute>& attributes) {
  const bool ml = FindOperator("ai.onnx.ml", op_type) != nullptr;
  std::string name = absl::StrCat(op_type, graph_.nodes.size());
  graph_.nodes.push_back(
      {name, ml ? "ai.onnx.ml" : "ai.onnx", op_type, ml ? 4 : 22, inputs, {name}, attributes});
  return name;
}

std::string GraphBuilder::AddOutput() {
  Node& node = graph_.nodes.back();
  return node.outputs.emplace_back(absl::StrCat(node.name, "_", node.outputs.size()));
}

absl::StatusOr<PlannedModel> GraphBuilder::Plan(const std::vector<std::string>& outputs,
                                                const PlanOptions& options) const {
  Graph graph = graph_;
  for (const std::string& name : outputs) graph.outputs.push_back({name});
  PlanOptions verifying = options;
  verifying.verify = true;
  return MakePlan(std::move(graph), verifying);
}

absl::StatusOr<Model> GraphBuilder::Load(const std::vector<std::string>& outputs,
                                         const Backends& backends, const PlanOptions& options,
                                         std::optional<int64_t> gpu_min_bytes) const {
  FENC_ASSIGN_OR_RETURN(PlannedModel planned, Plan(outputs, options));
  return Engine(std::make_shared<Runtime>(backends)).LoadPlanned(std::move(planned), gpu_min_bytes);
}

}  // namespace fenc
