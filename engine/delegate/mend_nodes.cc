#include "engine/delegate/mend_nodes.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/quote.h"
#include "base/status.h"

namespace fenc {
namespace {

// For the nodes that are added. A model's own opset is used if it is newer.
constexpr int64_t kOpset = 9;

template <typename T>
const T* Find(const Node& node, const char* attribute) {
  const auto found = node.attributes.find(attribute);
  return found != node.attributes.end() ? std::get_if<T>(&found->second) : nullptr;
}

class Mender {
 public:
  explicit Mender(const TableOptions& tables)
      : sets_tables_(tables.duplicates != TableOptions::Duplicates::kFirst ||
                     tables.unknown_fails) {}

  absl::Status MendGraph(Graph& graph) {
    for (const auto& [name, constant] : graph.constants) constants_[name] = constant;
    for (Node& node : std::exchange(graph.nodes, {})) {
      for (auto& [name, attribute] : node.attributes) {
        auto* subgraph = std::get_if<Subgraph>(&attribute);
        if (subgraph == nullptr) continue;
        Graph body = **subgraph;
        FENC_RETURN_IF_ERROR(MendGraph(body));
        // Each turn then allocates something, which is when a run can be stopped.
        if (node.op_type == "Loop" && !body.outputs.empty())
          body.outputs[0].name = Add(body, "And", {body.outputs[0].name, body.outputs[0].name});
        *subgraph = std::make_shared<const Graph>(std::move(body));
      }
      const std::string label = absl::StrCat("node ", Quote(node.name), " (", node.op_type, ")");
      FENC_RETURN_IF_ERROR(Annotate(node.inputs.empty() || node.outputs.empty()
                                        ? Keep(std::move(node), graph)
                                        : Mend(std::move(node), graph),
                                    label));
    }
    return absl::OkStatus();
  }

 private:
  static absl::Status Keep(Node node, Graph& graph) {
    graph.nodes.push_back(std::move(node));
    return absl::OkStatus();
  }

  absl::Status Mend(Node node, Graph& graph) {
    const std::string& type = node.op_type;
    const bool is_ml = node.domain == "ai.onnx.ml";
    if (is_ml && sets_tables_ &&
        (type == "LabelEncoder" || type == "CategoryMapper" || type == "OneHotEncoder"))
      return Unsupported("unknown_keys and duplicate_keys would not apply to it there");
    if (is_ml && type == "LabelEncoder") return FindNanKey(std::move(node), graph);
    if (is_ml && type == "Normalizer") return NormaliseMagnitudes(std::move(node), graph);
    if (is_ml && type == "ZipMap")
      return Keep(IdentityNode(node.name, node.inputs[0], node.outputs[0]), graph);
    if (node.domain != "ai.onnx") return Keep(std::move(node), graph);
    if (const auto* ceil = Find<int64_t>(node, "ceil_mode"); ceil != nullptr && *ceil != 0)
      return Unsupported("with ceil_mode, its last windows would be other than the standard's");
    if ((type == "Div" || type == "Mod") && node.inputs.size() == 2 && MayTrap(node.inputs[1])) {
      node.inputs[1] = Add(graph, kCheckDivisor, node.inputs);
      graph.nodes.back().domain = kOwnDomain;
      graph.nodes.back().opset = 1;
    }
    // The default, en_US, is often not installed. Only the Turkic locales change cases otherwise.
    if (type == "StringNormalizer") {
      const auto* locale = Find<std::string>(node, "locale");
      if (locale == nullptr || !(locale->starts_with("tr") || locale->starts_with("az")))
        node.attributes["locale"] = std::string("C.UTF-8");
    }
    return Keep(std::move(node), graph);
  }

  bool MayTrap(const std::string& divisor) const {
    const auto found = constants_.find(divisor);
    if (found == constants_.end()) return true;
    return IsInteger(found->second.type.dtype) &&
           std::ranges::any_of(found->second.Words(), [](int64_t x) { return x == 0 || x == -1; });
  }

  // In version 2, ONNX Runtime never matches a NaN key.
  absl::Status FindNanKey(Node node, Graph& graph) {
    const auto* keys = Find<Literal>(node, "keys_floats");
    if (keys == nullptr || keys->type.dtype != DataType::kFp32) return Keep(std::move(node), graph);
    const std::span<const float> floats = keys->values<float>();
    const int64_t nan =
        std::ranges::find_if(floats, [](float key) { return std::isnan(key); }) - floats.begin();
    for (const char* attribute : {"values_int64s", "values_floats", "values_strings"}) {
      const auto* values = Find<Literal>(node, attribute);
      if (values == nullptr || nan == keys->size() || nan >= values->size()) continue;
      const int size = SizeOf(values->type.dtype);
      const std::string value = NewName();
      graph.constants[value] = {{values->type.dtype}, values->data.Part(nan * size, size)};
      const std::string is_nan = Add(graph, "IsNaN", {node.inputs[0]});
      const std::string output = std::exchange(node.outputs[0], NewName());
      graph.nodes.push_back(node);
      Add(graph, "Where", {is_nan, value, node.outputs[0]}, output);
      return absl::OkStatus();
    }
    return Keep(std::move(node), graph);
  }

  // For the norm MAX, ONNX Runtime divides by the largest value, and not the largest magnitude.
  absl::Status NormaliseMagnitudes(Node node, Graph& graph) {
    const auto* norm = Find<std::string>(node, "norm");
    if (norm != nullptr && *norm != "MAX") return Keep(std::move(node), graph);
    const std::string x = Add(graph, "Cast", {node.inputs[0]});
    graph.nodes.back().attributes["to"] = int64_t{OnnxCodeOf(DataType::kFp32)};
    node.inputs[0] = Add(graph, "Abs", {x});
    const std::string output = std::exchange(node.outputs[0], NewName());
    graph.nodes.push_back(node);
    Add(graph, "Mul", {node.outputs[0], Add(graph, "Sign", {x})}, output);
    return absl::OkStatus();
  }

  std::string NewName() { return absl::StrCat("fenc/added_", ++names_); }

  // Gives the new node's output.
  std::string Add(Graph& graph, const char* op_type, std::vector<std::string> inputs,
                  const std::string& output = "") {
    const std::string name = NewName();
    graph.nodes.push_back(
        {name, "ai.onnx", op_type, kOpset, std::move(inputs), {output.empty() ? name : output}});
    return graph.nodes.back().outputs[0];
  }

  const bool sets_tables_;
  std::map<std::string, Literal> constants_;  // Names are unique across subgraphs.
  int64_t names_ = 0;
};

}  // namespace

absl::Status MendNodes(const TableOptions& tables, Graph& graph) {
  return Mender(tables).MendGraph(graph);
}

}  // namespace fenc
