#include <algorithm>
#include <functional>
#include <set>
#include <string>

#include <absl/container/flat_hash_map.h>
#include <absl/strings/strip.h>

#include "base/quote.h"
#include "base/status.h"
#include "engine/delegate/delegate.h"
#include "engine/graph/sequences.h"
#include "engine/graph/sort_nodes.h"
#include "engine/plan/long_tail.h"
#include "engine/plan/node_parser.h"
#include "engine/plan/passes.h"
#include "kernels/core/word.h"

namespace fenc {
namespace {

constexpr int64_t kMaxFoldedBytes = int64_t{1} << 30;

// A later opset may give an operator another meaning under the same name and attributes. Before
// raising these, read what ONNX has changed in fenc's operators. They are those of ONNX 1.24.
int64_t NewestOpset(const std::string& domain) {
  if (domain == "ai.onnx.ml") return 5;
  if (domain == "com.microsoft" || domain == "ai.onnx.contrib" || domain == kOwnDomain) return 1;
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

absl::Status CheckOpset(const Node& node) {
  const int64_t newest = NewestOpset(node.domain);
  if (node.opset <= newest) return absl::OkStatus();
  return Unsupported(NameOperator(node), " may have changed since opset ", newest,
                     ", the newest that fenc knows; export the model for that opset, or upgrade "
                     "fenc");
}

class GraphParser {
 public:
  GraphParser(const TableOptions& options, const PlanBody& plan_body, bool may_delegate)
      : state_(options, plan_body), may_delegate_(may_delegate) {}

  absl::StatusOr<ParsedGraph> Parse(Graph& graph) {
    plan_.image_settings = graph.image_settings;
    plan_.self_test = std::move(graph.self_test);
    for (const GraphInput& input : graph.inputs) {
      plan_.inputs.push_back({input.name, plan_.AddValue(input.type)});
      FENC_RETURN_IF_ERROR(Define(input.name, plan_.inputs.back().value));
    }
    FENC_RETURN_IF_ERROR(AddNodes(graph));
    if (graph.outputs.empty()) return Invalid("the model has no outputs");
    FENC_RETURN_IF_ERROR(AddLongTail(graph.outputs));
    for (const GraphOutput& output : graph.outputs) FENC_RETURN_IF_ERROR(AddOutput(output));
    for (std::vector<Port>* ports : {&plan_.inputs, &plan_.outputs}) {
      for (Port& port : *ports)
        FENC_RETURN_IF_ERROR(NameColumns(port, graph.column_names[port.name]));
    }
    for (Port& input : plan_.inputs) FENC_RETURN_IF_ERROR(DeclareNull(graph, input));
    return std::move(parsed_);
  }

 private:
  absl::Status DeclareNull(const Graph& graph, Port& input) const {
    const auto found = graph.nulls.find(input.name);
    if (found == graph.nulls.end()) return absl::OkStatus();
    const DataType type = plan_.TypeOf(input).dtype;
    const auto* integer = std::get_if<int64_t>(&found->second);
    if (integer != nullptr ? !IsInteger(type) || Narrow(type, *integer) != *integer
                           : type != DataType::kBytes) {
      return Invalid("the metadata gives input ", Quote(input.name), " a null that is no ",
                     NameOf(type));
    }
    input.hints.null = {found->second};
    if (integer == nullptr) input.hints.empty_text = input.hints.null;
    return absl::OkStatus();
  }

  absl::Status Define(const std::string& name, ValueId id) {
    if (name.empty() || ids_.emplace(name, id).second) return absl::OkStatus();
    return Invalid("the value ", Quote(name), " is defined twice");
  }

  absl::Status AddNodes(Graph& graph) {
    for (const auto& [name, tensor] : graph.constants)
      FENC_RETURN_IF_ERROR(Define(name, plan_.AddConstant(tensor)));
    for (Node& node : graph.nodes) {
      const OperatorInfo* info = FindOperator(node.domain, node.op_type);
      if (info != nullptr) FENC_RETURN_IF_ERROR(CheckOpset(node));
      const absl::Status lacking = info != nullptr || IsIf(node)
                                       ? absl::OkStatus()
                                       : Unsupported(NameOperator(node), " is not supported");
      if (!lacking.ok() || tail_.Feeds(node)) {
        FENC_RETURN_IF_ERROR(HandOver(node, lacking));
      } else if (IsIf(node)) {
        FENC_RETURN_IF_ERROR(AddBranch(node));
      } else {
        FENC_RETURN_IF_ERROR(AddNode(node, *info));
      }
    }
    return absl::OkStatus();
  }

  // To ONNX Runtime. `why` is fenc's refusal, unless the node only follows one that it refused.
  absl::Status HandOver(const Node& node, const absl::Status& why) {
    std::string_view reason = why.message();
    absl::ConsumePrefix(&reason,
                        absl::StrCat("node ", Quote(node.name), " (", node.op_type, "): "));
    if (reason.starts_with(NameOperator(node))) reason = "fenc lacks this operator";
    parsed_.nodes.push_back(
        {node.name, node.op_type, node.domain, node.opset, std::string(reason), true});
    const auto input = node.inputs.empty() ? ids_.end() : ids_.find(node.inputs[0]);
    if (!may_delegate_ || input == ids_.end() || plan_.values[input->second].constant ||
        !PredictsEachRow(node, plan_.values[input->second].type)) {
      tail_.Add(node, why);
      return absl::OkStatus();
    }
    Graph part{.nodes = {node}};
    for (const std::string& name : node.outputs) {
      if (!name.empty()) part.outputs.push_back({name});
    }
    const absl::Status added = AddDelegated(std::move(part));
    if (added.ok()) return absl::OkStatus();
    tail_.Add(node, why);
    return tail_.Refusal(added);
  }

  absl::Status AddLongTail(const std::vector<GraphOutput>& outputs) {
    Graph part = tail_.PartFor(outputs);
    if (part.outputs.empty()) return absl::OkStatus();
    if (!may_delegate_) return tail_.Refusal(absl::OkStatus());
    plan_.has_late_outputs = true;
    const absl::Status added = AddDelegated(std::move(part));
    return added.ok() ? added : tail_.Refusal(added);
  }

  // Gives the part its inputs and constants, which are the plan's values, and defines its outputs.
  absl::Status AddDelegated(Graph part) {
    if (part.outputs.empty()) return Invalid("it has no outputs");
    std::set<std::string> known;
    std::vector<std::string> names;
    Values operands;
    for (const Node& node : part.nodes) {
      for (const std::string& name : ValuesReadBy(node)) {
        if (!known.insert(name).second) continue;
        FENC_ASSIGN_OR_RETURN(const ValueId id, Find(name));
        if (const Operand operand = plan_.OperandOf(id); operand.data) {
          part.constants[name] = {operand, *operand.data};
        } else {
          part.inputs.push_back({name, operand});
          operands.push_back(id);
        }
      }
      known.insert(node.outputs.begin(), node.outputs.end());
      names.push_back(node.name);
    }
    if (operands.empty()) {  // The passes expect every operation to have one.
      operands = {plan_.AddConstant(Literal::Scalar(DataType::kInt64, 0))};
      part.inputs = {{"fenc/unused", {DataType::kInt64}}};
    }
    const Node first{.name = names[0]};
    const std::vector<GraphOutput> wanted = part.outputs;
    FENC_ASSIGN_OR_RETURN(const OperationPtr operation, Delegate(std::move(part), state_.options));
    static constexpr OperatorInfo kInfo{.op_type = "delegated"};
    FENC_ASSIGN_OR_RETURN(const Values outputs,
                          NodeParser(first, kInfo, state_).Add(operation, operands));
    plan_.nodes.back().names = std::move(names);
    for (size_t i = 0; i < outputs.size(); ++i)
      FENC_RETURN_IF_ERROR(Define(wanted[i].name, outputs[i]));
    return absl::OkStatus();
  }

  // An If becomes the branch that it would take. InlineFunctions has made its names unique.
  absl::Status AddBranch(const Node& node) {
    const std::string label = absl::StrCat("node ", Quote(node.name), " (If)");
    const auto found = node.inputs.size() == 1 ? ids_.find(node.inputs[0]) : ids_.end();
    const Operand condition = plan_.OperandOf(found != ids_.end() ? found->second : kNoValue);
    if (!condition.data || condition.dtype != DataType::kBool || Product(condition.shape) != 1)
      return HandOver(node, Unsupported(label, ": its condition is not known at load"));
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
    for (size_t id = first_new; id < plan_.values.size(); ++id) {
      const HostBuffer made = plan_.values[id].constant.value_or(HostBuffer{});
      const auto holds_it = [&](const auto& attribute) {
        const auto* tensor = std::get_if<Literal>(&attribute.second);
        return tensor != nullptr && tensor->data.data() == made.data();
      };
      if (std::ranges::none_of(node.attributes, holds_it)) folded_bytes_ += made.size();
    }
    if (folded_bytes_ <= kMaxFoldedBytes) return absl::OkStatus();
    return Invalid("with node ", Quote(node.name), " its computed constants have ", folded_bytes_,
                   " bytes; the limit is ", kMaxFoldedBytes);
  }

  absl::Status AddNode(Node& node, const OperatorInfo& info) {
    // Before opset 7, broadcasting had other rules.
    if (node.domain == "ai.onnx" && node.opset < 7 && info.inputs == 2 &&
        info.layout != Layout::kImage)
      return HandOver(node, Unsupported(NameOperator(node), " needs opset 7 or later"));
    DropOmitted(node.inputs);
    if (info.max_outputs != OperatorInfo::kAny) DropOmitted(node.outputs);
    const size_t first_new = plan_.values.size();
    const absl::Status parsed =
        Annotate(ParseNode(node, info), Label({.names = {node.name}, .info = &info}));
    if (parsed.ok()) return CountFolded(node, first_new);
    // ONNX Runtime has no decoders. What was added to the plan meanwhile will be pruned.
    const bool takes_files = IsDecoder(node) || node.attributes.contains("body");
    return absl::IsUnimplemented(parsed) && !takes_files ? HandOver(node, parsed) : parsed;
  }

  absl::StatusOr<ValueId> Find(const std::string& name) const {
    if (name.empty()) return kNoValue;
    const auto found = ids_.find(name);
    if (found == ids_.end()) return Invalid("nothing before it defines ", Quote(name));
    return found->second;
  }

  absl::Status ParseNode(const Node& node, const OperatorInfo& info) {
    Values inputs;
    for (const std::string& name : node.inputs) {
      FENC_ASSIGN_OR_RETURN(inputs.emplace_back(), Find(name));
    }
    FENC_ASSIGN_OR_RETURN(const Values outputs, NodeParser(node, info, state_).Parse(inputs));
    // A node may leave out its operator's last outputs.
    for (size_t i = 0; i < std::min(outputs.size(), node.outputs.size()); ++i)
      FENC_RETURN_IF_ERROR(Define(node.outputs[i], outputs[i]));
    Fallback& facts =
        parsed_.nodes.emplace_back(Fallback{node.name, node.op_type, node.domain, node.opset});
    inputs.insert(inputs.end(), outputs.begin(), outputs.end());
    for (const ValueId id : inputs) {
      if (plan_.OperandOf(id).dtype == DataType::kBytes)
        facts.reason = "the GPU makes no strings (BYTES), and reads only those of an input";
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
    } else {
      plan_.outputs.back().declared_type = output.declared_type;
    }
    return absl::OkStatus();
  }

  ParseState state_;
  const bool may_delegate_;
  LongTail tail_;
  ParsedGraph& parsed_ = state_.graph;
  Plan& plan_ = parsed_.plan;
  absl::flat_hash_map<std::string, ValueId> ids_;
  std::set<std::string> output_names_;
  int64_t folded_bytes_ = 0;
};

}  // namespace

absl::StatusOr<ParsedGraph> ParseGraph(Graph graph, const TableOptions& options,
                                       const PlanBody& plan_body, bool may_delegate) {
  return GraphParser(options, plan_body, may_delegate).Parse(graph);
}

}  // namespace fenc
