#include <algorithm>
#include <set>
#include <string>

#include <absl/container/flat_hash_map.h>

#include "kernels/core/status_macros.h"
#include "server/graph/quote.h"
#include "server/plan/passes.h"

namespace fenc {
namespace {

// Optional inputs and outputs may be left out with an empty name.
void DropOmitted(std::vector<std::string>& names) {
  while (!names.empty() && names.back().empty()) names.pop_back();
}

bool Contradicts(const TensorType& declared, const TensorType& inferred) {
  if (declared.dtype != inferred.dtype) return true;
  const auto agree = [](int64_t a, int64_t b) { return a == b || a == kFreeDim || b == kFreeDim; };
  return !declared.any_rank && !inferred.any_rank &&
         !std::ranges::equal(declared.shape, inferred.shape, agree);
}

class GraphParser {
 public:
  explicit GraphParser(const TableOptions& options) : options_(options) {}

  absl::StatusOr<ParsedGraph> Parse(Graph& graph) {
    for (const GraphInput& input : graph.inputs) {
      FENC_ASSIGN_OR_RETURN(const ValueId id, Define(input.name, input.type));
      plan_.inputs.push_back({input.name, id});
    }
    for (const auto& [name, tensor] : graph.constants) FENC_RETURN_IF_ERROR(Define(name, tensor));
    for (Node& listed : graph.nodes) {
      Node node = std::move(listed);
      FENC_RETURN_IF_ERROR(AddNode(node));
    }
    if (graph.outputs.empty()) return Invalid("the model has no outputs");
    for (const GraphOutput& output : graph.outputs) FENC_RETURN_IF_ERROR(AddOutput(output));
    return ParsedGraph{std::move(plan_), std::move(tables_)};
  }

 private:
  absl::StatusOr<ValueId> Define(const std::string& name, const TensorType& type) {
    const ValueId id = plan_.AddValue(type);
    if (!name.empty() && !ids_.emplace(name, id).second) {
      return Invalid("the value ", Quote(name), " is defined twice");
    }
    return id;
  }

  absl::Status Define(const std::string& name, const Tensor& constant) {
    FENC_ASSIGN_OR_RETURN(const ValueId id, Define(name, constant.type));
    plan_.values[id].constant = constant.data;
    return absl::OkStatus();
  }

  absl::Status AddNode(Node& node) {
    const OperatorInfo* info = FindOperator(node.domain, node.op_type);
    if (info == nullptr) {
      return Unsupported("node ", Quote(node.name), ": the operator ", Quote(node.op_type),
                         " (domain ", Quote(node.domain), ", opset ", node.opset,
                         ") is not supported");
    }
    DropOmitted(node.inputs);
    DropOmitted(node.outputs);
    PlanNode planned{.names = {node.name}, .info = info};
    absl::Status status = ConnectInputs(node, planned);
    if (status.ok()) status = ParseOperation(node, planned);
    if (status.ok()) status = DefineOutputs(node, planned);
    if (!status.ok()) return Annotate(status, Label(planned));
    plan_.nodes.push_back(std::move(planned));
    return absl::OkStatus();
  }

  absl::Status ConnectInputs(const Node& node, PlanNode& planned) {
    const OperatorInfo& info = *planned.info;
    if (std::ssize(node.inputs) != info.inputs) {
      return Invalid("it has ", node.inputs.size(), " inputs; expected ", info.inputs);
    }
    if (node.outputs.empty() || std::ssize(node.outputs) > info.most_outputs) {
      return Invalid("it has ", node.outputs.size(), " outputs; expected ",
                     info.most_outputs > 1 ? "1 to " : "", info.most_outputs);
    }
    for (const std::string& name : node.inputs) {
      const auto found = ids_.find(name);
      if (found == ids_.end()) return Invalid("nothing before it defines ", Quote(name));
      if (plan_.values[found->second].type.any_rank && info.layout != Layout::kElementwise) {
        return Invalid("the rank of ", Quote(name), " is unknown; give the model's input a shape");
      }
      planned.inputs.push_back(found->second);
    }
    return absl::OkStatus();
  }

  absl::Status ParseOperation(const Node& node, PlanNode& planned) {
    Attributes attributes(node);
    const Types inputs = plan_.TypesOf(planned.inputs);
    ParseContext context{node, attributes, inputs, options_, static_cast<int>(node.outputs.size())};
    absl::StatusOr<OperationPtr> operation = planned.info->parse(context);
    // A malformed attribute read as absent, so it is the cause of whatever else went wrong.
    FENC_RETURN_IF_ERROR(attributes.status());
    FENC_ASSIGN_OR_RETURN(planned.operation, std::move(operation));
    FENC_RETURN_IF_ERROR(attributes.CheckAllRead());

    for (NodeTable& table : context.tables) {
      planned.tables.push_back(static_cast<int>(tables_.size()));
      plan_.tables.push_back({node.name, table.key_type, table.value_type, table.table.size});
      tables_.push_back(std::move(table.table));
    }
    for (const std::string& warning : context.warnings) {
      plan_.warnings.push_back(absl::StrCat(Label(planned), ": ", warning));
    }
    return absl::OkStatus();
  }

  absl::Status DefineOutputs(const Node& node, PlanNode& planned) {
    FENC_ASSIGN_OR_RETURN(const Types types,
                          planned.operation->Infer(plan_.TypesOf(planned.inputs)));
    for (size_t i = 0; i < types.size(); ++i) {
      FENC_RETURN_IF_ERROR(CheckSize(types[i]));
      FENC_ASSIGN_OR_RETURN(const ValueId id, Define(node.outputs[i], types[i]));
      planned.outputs.push_back(id);
    }
    return absl::OkStatus();
  }

  absl::Status AddOutput(const GraphOutput& output) {
    const auto found = ids_.find(output.name);
    if (found == ids_.end()) return Invalid("nothing defines the output ", Quote(output.name));
    if (!output_names_.insert(output.name).second) {
      return Invalid("the output ", Quote(output.name), " is listed twice");
    }
    plan_.outputs.push_back({output.name, found->second});
    const TensorType& inferred = plan_.values[found->second].type;
    if (output.declared_type && Contradicts(*output.declared_type, inferred)) {
      plan_.warnings.push_back(absl::StrCat("output ", Quote(output.name), " is declared as ",
                                            ToString(*output.declared_type), ", but is ",
                                            ToString(inferred)));
    }
    return absl::OkStatus();
  }

  const TableOptions& options_;
  Plan plan_;
  std::vector<Table> tables_;
  absl::flat_hash_map<std::string, ValueId> ids_;
  std::set<std::string> output_names_;
};

}  // namespace

absl::StatusOr<ParsedGraph> ParseGraph(Graph graph, const TableOptions& options) {
  return GraphParser(options).Parse(graph);
}

}  // namespace fenc
