#include <algorithm>
#include <functional>
#include <set>
#include <string>

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_join.h>

#include "base/quote.h"
#include "base/status.h"
#include "engine/graph/choose_outputs.h"
#include "engine/plan/node_parser.h"
#include "engine/plan/passes.h"

namespace fenc {
namespace {

constexpr int64_t kMaxFoldedBytes = int64_t{1} << 30;

// A later opset may give an operator another meaning under the same name and attributes. Before
// raising these, read what ONNX has changed in fenc's operators. They are those of ONNX 1.24.
int64_t NewestOpset(const std::string& domain) {
  if (domain == "ai.onnx.ml") return 5;
  if (domain == "com.microsoft") return 1;
  return 29;  // ONNX Runtime numbers its channels-last domain like the default one.
}

// Optional inputs and outputs may be left out with an empty name.
void DropOmitted(std::vector<std::string>& names) {
  while (!names.empty() && names.back().empty()) names.pop_back();
}

bool Contradicts(const TensorType& declared, const TensorType& inferred) {
  if (declared.dtype != inferred.dtype) return true;
  return !declared.any_rank && !inferred.any_rank &&
         !std::ranges::equal(declared.shape, inferred.shape, std::not_fn(Differ));
}

bool IsIf(const Node& node) { return node.domain == "ai.onnx" && node.op_type == "If"; }

std::string NameOperator(const Node& node) {
  return absl::StrCat("node ", Quote(node.name), ": the operator ", Quote(node.op_type),
                      " (domain ", Quote(node.domain), ", opset ", node.opset, ")");
}

// Names every operator that fenc lacks, each with its first node.
absl::Status CheckOperators(const std::vector<Node>& nodes) {
  constexpr size_t kMaxNamed = 50;
  std::set<std::pair<std::string_view, std::string_view>> seen;
  std::vector<std::string> faults;
  bool lacks_estimator = false;
  for (const Node& node : nodes) {
    if (faults.size() == kMaxNamed || !seen.emplace(node.domain, node.op_type).second ||
        IsIf(node) || FindOperator(node.domain, node.op_type) != nullptr)
      continue;
    faults.push_back(NameOperator(node) + " is not supported");
    lacks_estimator |= IsEstimator(node);
  }
  if (faults.empty()) return absl::OkStatus();
  if (lacks_estimator)
    faults.push_back(absl::StrCat("to serve its features, set outputs to ", kBeforeEstimator));
  return Unsupported(absl::StrJoin(faults, "; "));
}

class GraphParser {
 public:
  GraphParser(const TableOptions& options, const PlanBody& plan_body)
      : options_(options),
        plan_body_(plan_body),
        store_(options.duplicates == TableOptions::Duplicates::kLast) {}

  absl::StatusOr<ParsedGraph> Parse(Graph& graph) {
    plan_.image_settings = graph.image_settings;
    for (const GraphInput& input : graph.inputs) {
      plan_.inputs.push_back({input.name, plan_.AddValue(input.type)});
      FENC_RETURN_IF_ERROR(Define(input.name, plan_.inputs.back().value));
    }
    FENC_RETURN_IF_ERROR(AddNodes(graph));
    if (graph.outputs.empty()) return Invalid("the model has no outputs");
    for (const GraphOutput& output : graph.outputs) FENC_RETURN_IF_ERROR(AddOutput(output));
    for (std::vector<Port>* ports : {&plan_.inputs, &plan_.outputs}) {
      for (Port& port : *ports)
        FENC_RETURN_IF_ERROR(NameColumns(port, graph.column_names[port.name]));
    }
    return std::move(parsed_);
  }

 private:
  absl::Status Define(const std::string& name, ValueId id) {
    if (name.empty() || ids_.emplace(name, id).second) return absl::OkStatus();
    return Invalid("the value ", Quote(name), " is defined twice");
  }

  absl::Status AddNodes(Graph& graph) {
    FENC_RETURN_IF_ERROR(CheckOperators(graph.nodes));
    for (const auto& [name, tensor] : graph.constants)
      FENC_RETURN_IF_ERROR(Define(name, plan_.AddConstant(tensor)));
    for (Node& node : graph.nodes) {
      const size_t first_new = plan_.values.size();
      FENC_RETURN_IF_ERROR(IsIf(node) ? AddBranch(node) : AddNode(node));
      if (!IsIf(node)) FENC_RETURN_IF_ERROR(CountFolded(node, first_new));
    }
    return absl::OkStatus();
  }

  // An If becomes the branch that it would take. InlineFunctions has made its names unique.
  absl::Status AddBranch(const Node& node) {
    const std::string label = absl::StrCat("node ", Quote(node.name), " (If)");
    const auto found = node.inputs.size() == 1 ? ids_.find(node.inputs[0]) : ids_.end();
    const Operand condition = plan_.OperandOf(found != ids_.end() ? found->second : kNoValue);
    if (!condition.data || condition.dtype != DataType::kBool || Product(condition.shape) != 1) {
      return Unsupported(label,
                         ": its condition must be one BOOL that is known when the model is "
                         "loaded; if it depends on an input's sizes, export with fixed ones");
    }
    Attributes attributes(node);
    const Subgraph taken =
        attributes.Body(condition.Integers()[0] != 0 ? "then_branch" : "else_branch");
    FENC_RETURN_IF_ERROR(Annotate(attributes.status(), label));
    if (taken == nullptr || taken->outputs.size() != node.outputs.size())
      return Invalid(label, ": each branch must have as many outputs as it has");
    Graph branch = *taken;
    for (size_t i = 0; i < node.outputs.size(); ++i)
      branch.nodes.push_back(IdentityNode(node.name, branch.outputs[i].name, node.outputs[i]));
    return AddNodes(branch);
  }

  // A small file could otherwise fold into any amount of memory.
  absl::Status CountFolded(const Node& node, size_t first_new) {
    if (node.inputs.empty()) return absl::OkStatus();
    for (size_t id = first_new; id < plan_.values.size(); ++id)
      folded_bytes_ += plan_.values[id].constant.value_or(HostBuffer{}).size();
    if (folded_bytes_ <= kMaxFoldedBytes) return absl::OkStatus();
    return Invalid("with node ", Quote(node.name), " its computed constants have ", folded_bytes_,
                   " bytes; the limit is ", kMaxFoldedBytes);
  }

  absl::Status AddNode(Node& node) {
    const OperatorInfo* info = FindOperator(node.domain, node.op_type);
    const auto refuse = [&](const std::string& why) {
      return Unsupported(NameOperator(node), " ", why);
    };
    if (const int64_t newest = NewestOpset(node.domain); node.opset > newest) {
      return refuse(absl::StrCat("may have changed since opset ", newest,
                                 ", the newest that fenc knows; export the model for that opset, "
                                 "or upgrade fenc"));
    }
    // Before opset 7, broadcasting had other rules.
    if (node.domain == "ai.onnx" && node.opset < 7 && info->inputs == 2 &&
        info->layout != Layout::kImage)
      return refuse("needs opset 7 or later");
    DropOmitted(node.inputs);
    if (info->max_outputs != OperatorInfo::kAny) DropOmitted(node.outputs);
    return Annotate(ParseNode(node, *info), Label({.names = {node.name}, .info = info}));
  }

  absl::Status ParseNode(const Node& node, const OperatorInfo& info) {
    Values inputs;
    for (const std::string& name : node.inputs) {
      const auto found = ids_.find(name);
      if (found == ids_.end() && !name.empty())
        return Invalid("nothing before it defines ", Quote(name));
      inputs.push_back(name.empty() ? kNoValue : found->second);
    }
    FENC_ASSIGN_OR_RETURN(
        const Values outputs,
        NodeParser(node, info, options_, plan_body_, store_, nans_, parsed_).Parse(inputs));
    // A node may leave out its operator's last outputs.
    for (size_t i = 0; i < std::min(outputs.size(), node.outputs.size()); ++i)
      FENC_RETURN_IF_ERROR(Define(node.outputs[i], outputs[i]));
    Fallback& facts =
        parsed_.nodes.emplace_back(Fallback{node.name, node.op_type, node.domain, node.opset});
    inputs.insert(inputs.end(), outputs.begin(), outputs.end());
    for (const ValueId id : inputs) {
      if (const char* reason = WhyNoGpuKernel(plan_.OperandOf(id).dtype)) facts.reason = reason;
    }
    return absl::OkStatus();
  }

  absl::Status NameColumns(Port& port, const std::vector<std::string>& names) const {
    port.hints.columns = names;
    const TensorType& type = plan_.TypeOf(port);
    if (names.empty() || type.shape.empty()) return absl::OkStatus();
    if (!Differ(FreeProduct(std::span(type.shape).subspan(1)), std::ssize(names)))
      return absl::OkStatus();
    return Invalid(Quote(port.name), " is ", ToString(type), ", but the model's metadata names ",
                   names.size(), " columns for it");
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
  const PlanBody& plan_body_;
  TableStore store_;
  NanGuard nans_;
  ParsedGraph parsed_;
  Plan& plan_ = parsed_.plan;
  absl::flat_hash_map<std::string, ValueId> ids_;
  std::set<std::string> output_names_;
  int64_t folded_bytes_ = 0;
};

}  // namespace

absl::StatusOr<ParsedGraph> ParseGraph(Graph graph, const TableOptions& options,
                                       const PlanBody& plan_body) {
  return GraphParser(options, plan_body).Parse(graph);
}

}  // namespace fenc
