#include "engine/graph/multi_hot.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_cat.h>

#include "engine/graph/choose_outputs.h"

namespace fenc {
namespace {

using Integers = std::vector<int64_t>;

// How a value must be made: by an operator, as a constant, or in any way.
struct Pattern {
  const char* op_type = nullptr;
  std::vector<Pattern> inputs;
  std::map<std::string, int64_t> attributes;  // Integers, or tensors of one.
  std::optional<Integers> constant;
  const char* label = nullptr;  // Values with one label must be the same value.
};

Pattern Any(const char* label = nullptr) { return {.label = label}; }
Pattern Constant(Integers elements) { return {.constant = std::move(elements)}; }
Pattern Unsqueezed(Pattern value, int64_t axis) {
  return {"Unsqueeze", {std::move(value), Constant({axis})}};
}

Pattern Bincount() {
  constexpr int64_t kInt64 = 7;
  const Pattern shape{"Shape", {Any("codes")}};
  const Pattern rows{"Slice", {shape, Constant({0}), Constant({1}), Constant({0})}};
  const Pattern numbers{"Range",
                        {Constant({0}), {"Squeeze", {rows, Constant({0})}}, Constant({1})}};
  // Each code beside the number of its row.
  const Pattern pairs{"Concat",
                      {Unsqueezed({"Expand", {Unsqueezed(numbers, 1), shape}}, 2),
                       Unsqueezed({"Cast", {Any("codes")}, {{"to", kInt64}}}, 2)},
                      {{"axis", 2}}};
  const Pattern distinct{"Unique", {{"Reshape", {pairs, Constant({-1, 2})}}}, {{"axis", 0}}};
  const Pattern code{
      "Squeeze",
      {{"Slice", {distinct, Constant({1}), Constant({2}), Constant({1})}}, Constant({1})}};
  // Its least and its most are the same.
  const Pattern depth{"Cast", {{"Min", {Any("depth"), {"Max", {Any("depth"), Any()}}}}}};
  const Pattern in_range{"And", {{"Greater", {code, Constant({-1})}}, {"Less", {code, depth}}}};
  return {"ScatterND",
          {{"ConstantOfShape", {{"Concat", {rows, Unsqueezed(depth, 0)}}}, {{"value", 0}}},
           {"Compress", {distinct, in_range}, {{"axis", 0}}},
           {"ConstantOfShape", {Any()}, {{"value", 1}}}}};
}

std::optional<Integers> IntegersIn(const Literal& tensor) {
  if (!IsInteger(tensor.type.dtype) || tensor.size() > 2) return std::nullopt;
  return tensor.Words();
}

class Matcher {
 public:
  explicit Matcher(const Graph& graph) : graph_(graph) {
    for (const Node& node : graph.nodes) {
      if (node.domain == "ai.onnx" && !node.outputs.empty()) makers_[node.outputs[0]] = &node;
    }
  }

  std::optional<Integers> ConstantAt(const std::string& value) const {
    const auto found = graph_.constants.find(value);
    return found != graph_.constants.end() ? IntegersIn(found->second) : std::nullopt;
  }

  bool Match(const Pattern& pattern, const std::string& value,
             std::map<std::string, std::string>& labelled) const {
    if (pattern.label != nullptr)
      return labelled.try_emplace(pattern.label, value).first->second == value;
    if (pattern.constant) return ConstantAt(value) == pattern.constant;
    if (pattern.op_type == nullptr) return true;
    const auto found = makers_.find(value);
    if (found == makers_.end()) return false;
    const Node& node = *found->second;
    if (node.op_type != pattern.op_type || node.inputs.size() != pattern.inputs.size() ||
        node.attributes.contains("start") || node.attributes.contains("end") ||
        node.attributes.contains("reduction"))
      return false;
    for (const auto& [name, wanted] : pattern.attributes) {
      if (!HasAttribute(node, name, wanted)) return false;
    }
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!Match(pattern.inputs[i], node.inputs[i], labelled)) return false;
    }
    return true;
  }

 private:
  static bool HasAttribute(const Node& node, const std::string& name, int64_t wanted) {
    const auto found = node.attributes.find(name);
    if (found == node.attributes.end()) return false;
    if (const auto* tensor = std::get_if<Literal>(&found->second))
      return tensor->type.dtype == DataType::kInt64 && IntegersIn(*tensor) == Integers{wanted};
    const auto* integer = std::get_if<int64_t>(&found->second);
    return integer != nullptr && *integer == wanted;
  }

  const Graph& graph_;
  absl::flat_hash_map<std::string, const Node*> makers_;
};

// result[row, category] = max over i of (codes[row, i] == category).
void AddComparison(const Node& scatter, const std::string& codes, int64_t depth, Graph& graph,
                   std::vector<Node>& nodes) {
  const auto name = [&](const char* part) { return absl::StrCat(scatter.outputs[0], "/", part); };
  const auto add = [&](const char* op_type, std::vector<std::string> inputs, const char* part) {
    nodes.push_back(
        {name(part), "ai.onnx", op_type, scatter.opset, std::move(inputs), {name(part)}});
    return &nodes.back();
  };
  Integers categories(depth);
  std::iota(categories.begin(), categories.end(), 0);
  graph.constants[name("categories")] = {{DataType::kInt64, {depth, 1}},
                                         Literal::List(std::move(categories)).data};
  graph.constants[name("axis")] = Literal::List({1});
  const int64_t int64 = OnnxCodeOf(DataType::kInt64);
  add("Cast", {codes}, "codes")->attributes["to"] = int64;
  add("Unsqueeze", {name("codes"), name("axis")}, "row");
  add("Equal", {name("row"), name("categories")}, "is_category");
  add("Cast", {name("is_category")}, "ones")->attributes["to"] = int64;
  Node& any = *add("ReduceMax", {name("ones")}, "any");
  any.outputs = scatter.outputs;
  any.attributes["keepdims"] = int64_t{0};
  Literal axes = Literal::List({2});
  if (any.opset >= 18) {
    graph.constants[any.inputs.emplace_back(name("last"))] = axes;
  } else {
    axes.is_list = true;
    any.attributes["axes"] = axes;
  }
}

}  // namespace

void SimplifyMultiHot(Graph& graph) {
  // The comparison grows with the categories, and sorting does not.
  constexpr int64_t kMaxDepth = 1 << 16;
  const auto may_match = [](const Node& node) {
    return node.op_type == "ScatterND" && node.outputs.size() == 1;
  };
  if (std::ranges::none_of(graph.nodes, may_match)) return;
  const Pattern bincount = Bincount();
  const Matcher matcher(graph);
  std::vector<Node> nodes;
  for (const Node& node : graph.nodes) {
    std::map<std::string, std::string> labelled;
    const std::optional<Integers> depth =
        may_match(node) && matcher.Match(bincount, node.outputs[0], labelled)
            ? matcher.ConstantAt(labelled["depth"])
            : std::nullopt;
    if (depth && depth->size() == 1 && depth->front() >= 1 && depth->front() <= kMaxDepth) {
      AddComparison(node, labelled["codes"], depth->front(), graph, nodes);
    } else {
      nodes.push_back(node);
    }
  }
  graph.nodes = std::move(nodes);
  DropUnneeded(graph);
}

}  // namespace fenc
