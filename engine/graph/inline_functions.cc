#include "engine/graph/inline_functions.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/quote.h"
#include "base/status.h"

namespace fenc {
namespace {

// A few functions that each call the next twice would otherwise fill any memory.
constexpr int64_t kMaxCopiedBytes = 64 << 20;
constexpr int kMaxDepth = 32;

// The inside of a function or of a subgraph. The main graph has none.
struct Scope {
  const Scope* outer = nullptr;  // For a subgraph, which may read the values around it.
  std::map<std::string, std::string> names;
  const std::map<std::string, Attribute>* arguments = nullptr;
  std::string prefix;  // Of its nodes' names.
  int depth = 0;
};

class Inliner {
 public:
  Inliner(const LocalFunctions& functions, const Graph& graph) : functions_(functions) {
    for (const GraphInput& input : graph.inputs) values_.insert(input.name);
    for (const auto& [name, constant] : graph.constants) values_.insert(name);
    for (const Node& node : graph.nodes) {
      nodes_.insert(node.name);
      values_.insert(node.inputs.begin(), node.inputs.end());
      values_.insert(node.outputs.begin(), node.outputs.end());
    }
  }

  absl::Status Add(Node node, Scope* scope, std::vector<Node>& nodes) {
    if (scope != nullptr) FENC_RETURN_IF_ERROR(Rename(node, *scope));
    const auto function = functions_.find({node.domain, node.op_type, node.overload});
    if (function != functions_.end()) return Call(function->second, node, scope, nodes);
    nodes.push_back(std::move(node));
    return absl::OkStatus();
  }

  // Gives the node subgraphs of its own, with their calls inlined.
  absl::Status CopySubgraphs(Node& node, const Scope* scope) {
    for (auto& [name, attribute] : node.attributes) {
      auto* subgraph = std::get_if<Subgraph>(&attribute);
      if (subgraph == nullptr) continue;
      Scope inner{.outer = scope, .arguments = scope != nullptr ? scope->arguments : nullptr};
      FENC_RETURN_IF_ERROR(Enter(inner, node, scope));
      Graph copy{.inputs = (*subgraph)->inputs, .outputs = (*subgraph)->outputs};
      FENC_RETURN_IF_ERROR(Charge(copy.inputs.size() + copy.outputs.size(), 0));
      for (GraphInput& input : copy.inputs) input.name = Define(input.name, inner);
      for (const auto& [constant_name, constant] : (*subgraph)->constants)
        copy.constants[Define(constant_name, inner)] = constant;
      for (const Node& member : (*subgraph)->nodes)
        FENC_RETURN_IF_ERROR(Add(member, &inner, copy.nodes));
      for (GraphOutput& output : copy.outputs) output.name = Find(output.name, &inner);
      *subgraph = std::make_shared<const Graph>(std::move(copy));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status Charge(size_t items, size_t text_bytes) {
    constexpr size_t kItemBytes = 200;
    copied_bytes_ += static_cast<int64_t>(items * kItemBytes + text_bytes);
    if (copied_bytes_ <= kMaxCopiedBytes) return absl::OkStatus();
    return Invalid("its functions and subgraphs come to more than ", kMaxCopiedBytes,
                   " bytes of nodes once they are inlined");
  }

  std::string Unique(const std::string& wanted, std::set<std::string>& taken) {
    std::string name = wanted;
    while (!taken.insert(name).second) name = absl::StrCat(wanted, "_", ++suffix_);
    copied_bytes_ += 2 * std::ssize(name);
    return name;
  }

  std::string Define(const std::string& name, Scope& scope) {
    if (name.empty()) return name;
    // A function's outputs have the caller's names already.
    const auto [found, is_new] = scope.names.try_emplace(name);
    if (is_new) found->second = Unique(scope.prefix + name, values_);
    return found->second;
  }

  static std::string Find(const std::string& name, const Scope* scope) {
    for (; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->names.find(name); found != scope->names.end())
        return found->second;
    }
    return name;
  }

  absl::Status Enter(Scope& inner, const Node& node, const Scope* outer) {
    inner.prefix = node.name + "/";
    inner.depth = outer != nullptr ? outer->depth + 1 : 1;
    if (inner.depth <= kMaxDepth) return Charge(1, inner.prefix.size());
    return Invalid("the function or operator ", Quote(node.op_type),
                   " calls itself, or is more than ", kMaxDepth, " calls deep");
  }

  absl::Status Rename(Node& node, Scope& scope) {
    node.name = Unique(scope.prefix + node.name, nodes_);
    size_t text_bytes = node.op_type.size() + node.domain.size();
    for (std::string& name : node.inputs) text_bytes += (name = Find(name, &scope)).size();
    FENC_RETURN_IF_ERROR(CopySubgraphs(node, &scope));
    for (const auto& [name, argument] : std::exchange(node.references, {})) {
      if (scope.arguments != nullptr && scope.arguments->contains(argument))
        node.attributes[name] = scope.arguments->at(argument);
    }
    for (const auto& [name, attribute] : node.attributes) {
      const auto* text = std::get_if<std::string>(&attribute);
      text_bytes += name.size() + (text != nullptr ? text->size() : 0);
    }
    for (std::string& name : node.outputs) text_bytes += (name = Define(name, scope)).size();
    return Charge(4 + node.inputs.size() + node.outputs.size() + node.attributes.size(),
                  text_bytes);
  }

  absl::Status Call(const LocalFunction& function, Node& call, const Scope* scope,
                    std::vector<Node>& nodes) {
    if (call.inputs.size() > function.inputs.size() ||
        call.outputs.size() > function.outputs.size()) {
      return Invalid("node ", Quote(call.name), " has more inputs or outputs than its function ",
                     Quote(call.op_type));
    }
    call.inputs.resize(function.inputs.size());
    call.attributes.insert(function.defaults.begin(), function.defaults.end());
    Scope inner{.arguments = &call.attributes};
    FENC_RETURN_IF_ERROR(Enter(inner, call, scope));
    FENC_RETURN_IF_ERROR(Charge(call.inputs.size() + call.attributes.size(), 0));
    for (size_t i = 0; i < call.inputs.size(); ++i)
      inner.names[function.inputs[i]] = call.inputs[i];
    // An output that is also an input, or is listed twice, needs a node to give it a second name.
    std::vector<Node> copies;
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      if (call.outputs[i].empty()) continue;
      const auto [found, is_new] = inner.names.try_emplace(function.outputs[i], call.outputs[i]);
      if (!is_new)
        copies.push_back(IdentityNode(Unique(call.name, nodes_), found->second, call.outputs[i]));
    }
    for (const Node& member : function.nodes) FENC_RETURN_IF_ERROR(Add(member, &inner, nodes));
    nodes.insert(nodes.end(), copies.begin(), copies.end());
    return absl::OkStatus();
  }

  const LocalFunctions& functions_;
  std::set<std::string> values_;
  std::set<std::string> nodes_;
  int64_t suffix_ = 0;
  int64_t copied_bytes_ = 0;
};

bool HasSubgraph(const Node& node) {
  return std::ranges::any_of(node.attributes, [](const auto& attribute) {
    return std::holds_alternative<Subgraph>(attribute.second);
  });
}

}  // namespace

absl::Status InlineFunctions(const LocalFunctions& functions, Graph& graph) {
  if (functions.empty() && std::ranges::none_of(graph.nodes, HasSubgraph)) return absl::OkStatus();
  Inliner inliner(functions, graph);
  for (Node& node : std::exchange(graph.nodes, {})) {
    FENC_RETURN_IF_ERROR(inliner.CopySubgraphs(node, nullptr));
    FENC_RETURN_IF_ERROR(inliner.Add(std::move(node), nullptr, graph.nodes));
  }
  return absl::OkStatus();
}

}  // namespace fenc
