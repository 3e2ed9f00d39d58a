// Builds small graphs for tests, without going through ONNX files.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/graph/graph.h"
#include "engine/model.h"
#include "engine/planner.h"
#include "engine/runtime/backend.h"

namespace fenc {

Literal Ints(const std::vector<int64_t>& values);

class GraphBuilder {
 public:
  std::string Input(const TensorType& type);
  std::string Constant(const Literal& tensor);
  // The node and its one output are both given the returned name.
  std::string Add(const std::string& op_type, const std::vector<std::string>& inputs,
                  const std::map<std::string, Attribute>& attributes = {});

  // Gives the last node another output.
  std::string AddOutput();

  absl::StatusOr<PlannedModel> Plan(const std::vector<std::string>& outputs,
                                    const PlanOptions& options = {}) const;
  absl::StatusOr<Model> Load(const std::vector<std::string>& outputs, const Backends& backends,
                             const PlanOptions& options = {},
                             std::optional<int64_t> gpu_min_bytes = {}) const;

 private:
  Graph graph_;
};

}  // namespace fenc
