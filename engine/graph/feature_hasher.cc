#include "engine/graph/feature_hasher.h"

#include <algorithm>

#include "engine/graph/pattern.h"

namespace fenc {
namespace {

Pattern SumOfOneHots(DataType type) {
  const Pattern hash{"Cast", {Any("hash")}, {{"to", OnnxCodeOf(DataType::kInt64)}}};
  const Pattern magnitude{
      "Where", {{"Equal", {hash, Constant({INT32_MIN})}}, Any("of_lowest"), {"Abs", {hash}}}};
  const Pattern signs =
      Either({{"Where", {{"GreaterOrEqual", {hash, Constant({0})}}, Constant({1}), Constant({-1})}},
              {"Add", {{"Mul", {hash, Constant({0})}}, Constant({1})}}});
  const Pattern column{"Reshape",
                       {Named("buckets", {"Mod", {magnitude, Any("depth")}}), Constant({-1, 1})}};
  const Pattern zeros{"Mul", {column, {"ConstantOfShape", {Any("depth")}, {{"value", 0}}}}};
  const Pattern one_hots{"ScatterElements",
                         {zeros, column, {"Reshape", {Named("signs", signs), Constant({-1, 1})}}},
                         {{"axis", 1}}};
  const Pattern rows{"Slice", {{"Shape", {Any("texts")}}, Constant({0}), Constant({-1})}};
  const Pattern by_row{"Reshape", {one_hots, {"Concat", {rows, Constant({-1}), Any("depth")}}}};
  return {"ReduceSum",
          {{"Cast", {by_row}, {{"to", OnnxCodeOf(type)}}}, Constant({-2})},
          {{"keepdims", 0}}};
}

std::optional<Node> AsListCount(const Matcher& matcher, const Node& sum) {
  for (const DataType type : {DataType::kFp32, DataType::kFp64, DataType::kInt64}) {
    std::optional<Labelled> found = matcher.Match(SumOfOneHots(type), sum.outputs[0]);
    if (!found) continue;
    const Node* hash = matcher.MakerOf(found->at("hash"));
    const Integers depth = matcher.ConstantAt(found->at("depth")).value_or(Integers{});
    if (hash == nullptr || hash->op_type != "MurmurHash3" ||
        hash->inputs != std::vector{found->at("texts")} || depth.size() != 1 ||
        matcher.ConstantAt(found->at("of_lowest")).value_or(Integers{}).size() != 1)
      break;
    return Node{sum.name,
                kOwnDomain,
                "ListCount",
                1,
                {found->at("buckets"), "", found->at("signs")},
                sum.outputs,
                {{"depth", depth[0]}, {"to", int64_t{OnnxCodeOf(type)}}}};
  }
  return std::nullopt;
}

}  // namespace

bool SimplifyFeatureHashers(Graph& graph) {
  if (std::ranges::count(graph.nodes, "MurmurHash3", &Node::op_type) == 0) return false;
  const Matcher matcher(graph);
  std::vector<Node> nodes;
  bool found_any = false;
  for (const Node& node : graph.nodes) {
    const bool may_match = node.op_type == "ReduceSum" && node.outputs.size() == 1;
    const std::optional<Node> count = may_match ? AsListCount(matcher, node) : std::nullopt;
    nodes.push_back(count.value_or(node));
    found_any |= count.has_value();
  }
  graph.nodes = std::move(nodes);
  return found_any;
}

}  // namespace fenc
