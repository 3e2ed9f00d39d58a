#include "engine/graph/multi_hot.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include <absl/strings/str_cat.h>

#include "engine/graph/pattern.h"

namespace fenc {
namespace {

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
  const Pattern depth{
      "Cast", {{"Min", {Any("depth"), {"Max", {Any("depth"), Any()}}}}}, {{"to", kInt64}}};
  const Pattern in_range{"And", {{"Greater", {code, Constant({-1})}}, {"Less", {code, depth}}}};
  return {"ScatterND",
          {{"ConstantOfShape", {{"Concat", {rows, Unsqueezed(depth, 0)}}}, {{"value", 0}}},
           {"Compress", {distinct, in_range}, {{"axis", 0}}},
           {"ConstantOfShape", {Any()}, {{"value", 1}}}}};
}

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

bool SimplifyMultiHot(Graph& graph) {
  // The comparison grows with the categories, and sorting does not.
  constexpr int64_t kMaxDepth = 1 << 16;
  const auto may_match = [](const Node& node) {
    return node.op_type == "ScatterND" && node.outputs.size() == 1;
  };
  if (std::ranges::none_of(graph.nodes, may_match)) return false;
  const Pattern bincount = Bincount();
  const Matcher matcher(graph);
  std::vector<Node> nodes;
  for (const Node& node : graph.nodes) {
    std::optional<Labelled> found =
        may_match(node) ? matcher.Match(bincount, node.outputs[0]) : std::nullopt;
    const std::optional<Integers> depth =
        found ? matcher.ConstantAt(found->at("depth")) : std::nullopt;
    if (depth && depth->size() == 1 && depth->front() >= 1 && depth->front() <= kMaxDepth) {
      AddComparison(node, found->at("codes"), depth->front(), graph, nodes);
    } else {
      nodes.push_back(node);
    }
  }
  const bool found_any = nodes.size() > graph.nodes.size();
  graph.nodes = std::move(nodes);
  return found_any;
}

}  // namespace fenc
