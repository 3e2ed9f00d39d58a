// The patterns label the "vectors", the "ids" and the "offsets". They also label the "weights", if
// there are any, and the "ended" offsets, if the export adds the last one itself.

#include "engine/graph/embedding_bag.h"

#include <algorithm>

#include "engine/graph/pattern.h"
#include "kernels/core/list_steps.h"

namespace fenc {
namespace {

Pattern SizeAlong(Pattern value, int64_t axis) {
  return {"Gather", {{"Shape", {std::move(value)}}, Constant({axis})}};
}
Pattern Flat(Pattern value) { return {"Reshape", {std::move(value), Constant({-1})}}; }
Pattern CastTo(DataType type, Pattern value) {
  return {"Cast", {std::move(value)}, {{"to", OnnxCodeOf(type)}}};
}
Pattern ItemCount() {
  return Either(
      {{"Shape", {Either({Any("ids"), Flat(Any("ids"))})}}, {"Shape", {Any("ids")}, {{"end", 1}}}});
}
Pattern Bounds(Pattern last) {
  return Either({Named("ended", {"Concat", {Any("offsets"), std::move(last)}}), Any("offsets")});
}

// From the TorchScript exporter.
Pattern ScanOfBags(const char* reduction) {
  const Pattern bounds = Named("bounds", Bounds(Unsqueezed(SizeAlong(Any("ids"), 0), 0)));
  const Pattern ends{
      "Slice", {Any("bounds"), Constant({1}), Constant({INT64_MAX}), Constant({0}), Constant({1})}};
  const auto bag_of = [&](const char* label) {
    return Pattern{"Slice",
                   {Any(label), Unsqueezed({"Gather", {Any("bounds"), Any("bag")}}, 0),
                    Unsqueezed({"Gather", {ends, Any("bag")}}, 0), Constant({0})}};
  };
  const Pattern vectors{"Gather", {Any("vectors"), bag_of("ids")}};
  const Pattern terms = Either({vectors, {"Mul", {vectors, Unsqueezed(bag_of("weights"), 1)}}});
  Pattern counted_ends = ends;
  counted_ends.inputs[0] = bounds;
  // Before opset 18, only ReduceSum took its axes as an input.
  const Pattern pooled = Either({{reduction, {terms, Constant({0})}, {{"keepdims", 0}}},
                                 {reduction, {terms}, {{"keepdims", 0}, {"axes", 0}}}});
  const Pattern yes = Either({Constant({1}), CastTo(DataType::kBool, Constant({1}))});
  return {.op_type = "Loop",
          .inputs = {SizeAlong(counted_ends, 0), yes, yes, pooled},
          .body_inputs = {"bag", nullptr}};
}

// The rest is from the exporter that is built on torch.export.

Pattern Offset(int64_t after_bag) {
  const auto place = [](int64_t plus) {
    return plus == 0 ? Flat(Any("bag")) : Pattern{"Add", {Flat(Any("bag")), Constant({plus})}};
  };
  return {"Slice", {Any("bounds"), place(after_bag), place(after_bag + 1)}};
}

// The last bag has formulas of its own, which come to the same.
Pattern PoolOfOneBag(std::string_view reduction, DataType type, const Pattern& bags) {
  const Pattern ones{"Expand", {Constant({1}), ItemCount()}};
  const Pattern picked{"Gather", {Any("vectors"), Flat(Any("ids"))}};
  const Pattern terms{"Mul", {picked, Unsqueezed(Either({ones, Any("weights")}), 1)}};
  const Pattern bag{"Slice", {terms, Offset(0), Offset(1)}};
  const Pattern sum{"ReduceSum", {bag, Constant({0})}};
  const Pattern is_last{"Equal", {Any("bag"), {"Sub", {bags, Constant({1})}}}};
  if (reduction == "ReduceMax") {
    const Pattern rest{"Slice", {terms, Offset(0), ItemCount()}};
    return {"ReduceMax", {{"If", {is_last, rest, bag}}, Constant({0})}};
  }
  const Pattern rest{"Sub", {ItemCount(), Offset(0)}};
  const Pattern last_mean{
      "If", {{"Greater", {rest, Constant({0})}}, {"Div", {sum, CastTo(type, rest)}}, sum}};
  const Pattern mean{"If", {is_last, last_mean, {"ReduceMean", {bag, Constant({0})}}}};
  return reduction == "ReduceMean" ? mean : sum;
}

Pattern SequenceOfBags(const char* reduction, DataType type, bool adds_last_offset) {
  const Pattern size{"Size", {Any("offsets")}};
  const Pattern bags = adds_last_offset ? size : Pattern{"Sub", {size, Constant({1})}};
  const Pattern next{"Add", {Any("bag"), Constant({1})}};
  const Pattern pooled{"If",
                       {{"Equal", {Offset(0), Offset(1)}},
                        Any("zeros"),
                        PoolOfOneBag(reduction, type, Either({bags, size}))}};
  const Pattern loop{.op_type = "Loop",
                     .inputs = {Any("no_limit"),
                                {"Less", {Constant({0}), bags}},
                                Constant({0}),
                                Any("empty"),
                                {"Less", {next, bags}},
                                next,
                                {"SequenceInsert", {Any("so_far"), pooled}}},
                     .body_inputs = {nullptr, nullptr, "bag", "so_far"},
                     .output = 1};
  return {"ConcatFromSequence", {loop}};
}

bool IsAllZeros(const Literal* tensor) {
  return tensor != nullptr && tensor->size() <= BagStep::kMaxPooledWidth &&
         std::ranges::count(tensor->Words(), 0) == tensor->size();
}

std::optional<Labelled> MatchSequence(const Matcher& matcher, const Node& node,
                                      const char* reduction) {
  for (const DataType type : {DataType::kFp32, DataType::kFp16}) {
    for (const bool adds_last_offset : {true, false}) {
      std::optional<Labelled> found =
          matcher.Match(SequenceOfBags(reduction, type, adds_last_offset), node.outputs[0]);
      if (!found) continue;
      const Node* start = matcher.MakerOf(found->at("empty"));
      const std::optional<Labelled> bounds =
          matcher.Match(Bounds(ItemCount()), found->at("bounds"));
      if (!bounds || bounds->contains("ended") != adds_last_offset ||
          !found->at("no_limit").empty() || start == nullptr || start->op_type != "SequenceEmpty" ||
          !IsAllZeros(matcher.TensorAt(found->at("zeros"))))
        return std::nullopt;
      for (const auto& [label, value] : *bounds) {
        const std::string& known = found->try_emplace(label, value).first->second;
        if (known != value && !matcher.Match(Flat(Any("ids")), value, {{"ids", known}}))
          return std::nullopt;
      }
      return found;
    }
  }
  return std::nullopt;
}

// For a matrix of ids, the export flattens it and works out offsets. This takes the matrix instead.
void UseRowsAsBags(const Matcher& matcher, const Graph& graph, Labelled& bag) {
  std::optional<Labelled> dense = matcher.Match(Flat(Any("matrix")), bag["ids"]);
  if (!dense || !bag.contains("ended")) return;
  const auto input = std::ranges::find(graph.inputs, dense->at("matrix"), &GraphInput::name);
  const int64_t width =
      input != graph.inputs.end() && input->type.rank() == 2 ? input->type.shape[1] : kFreeDim;
  const Pattern all =
      CastTo(DataType::kInt64, {"ReduceProd", {{"Shape", {Any("matrix")}}}, {{"keepdims", 0}}});
  const Pattern rows{"Squeeze", {{"Shape", {Any("matrix")}, {{"end", 1}}}}};
  const Pattern steps = Either(
      {{"Range", {Constant({0}), all, CastTo(DataType::kInt64, SizeAlong(Any("matrix"), 1))}},
       {"Range", {Constant({0}), {"Mul", {rows, Constant({width})}}, Constant({width})}}});
  if (!matcher.Match(steps, bag["offsets"], *dense)) return;
  if (bag.contains("weights")) {
    const std::optional<Labelled> weights = matcher.Match(Flat(Any("matrix")), bag["weights"]);
    if (!weights) return;
    bag["weights"] = weights->at("matrix");
  }
  bag["ids"] = dense->at("matrix");
  bag["offsets"] = "";
}

// Appends what replaces the node, if it ends an EmbeddingBag.
bool Replace(const Matcher& matcher, const Graph& graph, const Node& node,
             std::vector<Node>& nodes) {
  constexpr std::pair<const char*, const char*> kModes[] = {
      {"ReduceSum", "sum"}, {"ReduceMean", "mean"}, {"ReduceMax", "max"}};
  for (const auto& [reduction, mode] : kModes) {
    std::optional<Labelled> bag = node.op_type == "Loop"
                                      ? matcher.Match(ScanOfBags(reduction), node.outputs[0])
                                      : MatchSequence(matcher, node, reduction);
    const Literal* vectors = bag ? matcher.TensorAt(bag->at("vectors")) : nullptr;
    if (vectors == nullptr) continue;
    const TensorType& type = vectors->type;
    if (type.rank() != 2 || type.shape[1] > BagStep::kMaxPooledWidth ||
        (type.dtype != DataType::kFp32 && type.dtype != DataType::kFp16))
      return false;
    UseRowsAsBags(matcher, graph, *bag);
    const std::string picked = node.outputs[0] + "/vectors";
    nodes.push_back({node.name + "/Gather",
                     "ai.onnx",
                     "Gather",
                     node.opset,
                     {bag->at("vectors"), bag->at("ids")},
                     {picked}});
    nodes.push_back(
        {node.name,
         kOwnDomain,
         "ListPool",
         1,
         {picked, bag->at("offsets"), (*bag)["weights"]},
         node.outputs,
         {{"mode", mode}, {"include_last_offset", int64_t{bag->contains("ended") ? 0 : 1}}}});
    return true;
  }
  return false;
}

}  // namespace

bool SimplifyEmbeddingBags(Graph& graph) {
  if (std::ranges::count(graph.nodes, "Loop", &Node::op_type) == 0) return false;
  const Matcher matcher(graph);
  std::vector<Node> nodes;
  for (const Node& node : graph.nodes) {
    const bool may_match = (node.op_type == "Loop" || node.op_type == "ConcatFromSequence") &&
                           node.outputs.size() == 1;
    if (!may_match || !Replace(matcher, graph, node, nodes)) nodes.push_back(node);
  }
  const bool found_any = nodes.size() > graph.nodes.size();
  graph.nodes = std::move(nodes);
  return found_any;
}

}  // namespace fenc
