#include "engine/graph/pattern.h"

#include <algorithm>
#include <cmath>

#include "kernels/core/word.h"

namespace fenc {
namespace {

std::optional<Integers> IntegersIn(const Literal& tensor) {
  const DataType type = tensor.type.dtype;
  if (tensor.size() > 2 || type == DataType::kBytes || type == DataType::kFp64 ||
      type == DataType::kBf16)
    return std::nullopt;
  Integers words = tensor.Words();
  for (Word& word : words) {
    if (!IsFloat(type)) continue;
    const auto x = FromWord<float>(word);
    if (x != std::trunc(x) || std::abs(x) > 0x1p24F) return std::nullopt;
    word = static_cast<Word>(x);
  }
  return words;
}

std::optional<int64_t> IntegerIn(const Attribute& attribute) {
  if (const auto* integer = std::get_if<int64_t>(&attribute)) return *integer;
  const auto* tensor = std::get_if<Literal>(&attribute);
  if (tensor == nullptr || tensor->type.dtype != DataType::kInt64 || tensor->size() != 1)
    return std::nullopt;
  return tensor->Words()[0];
}

// Whether it means what the node would mean without it, or changes nothing that a pattern relies
// on.
bool IsImmaterial(const Node& node, const std::string& name, const Attribute& attribute) {
  const std::optional<int64_t> value = IntegerIn(attribute);
  if (std::holds_alternative<Subgraph>(attribute) || name == "allowzero" || name == "saturate")
    return true;
  if (name == "keepdims" || name == "sorted") return value == 1;
  if (name == "axis") return value == 0 && node.op_type != "Unique";
  return value == 0 && (name == "start" || name == "noop_with_empty_axes" || name == "fmod" ||
                        name == "new_axis");
}

bool HasAttributes(const Node& node, const std::map<std::string, int64_t>& wanted) {
  const auto is_there = [&](const auto& attribute) {
    const auto found = node.attributes.find(attribute.first);
    return found != node.attributes.end() && IntegerIn(found->second) == attribute.second;
  };
  const auto is_allowed = [&](const auto& attribute) {
    return wanted.contains(attribute.first) ||
           IsImmaterial(node, attribute.first, attribute.second);
  };
  return std::ranges::all_of(wanted, is_there) && std::ranges::all_of(node.attributes, is_allowed);
}

const Graph* SubgraphOf(const Node& node, const char* name) {
  const auto found = node.attributes.find(name);
  const auto* graph =
      found != node.attributes.end() ? std::get_if<Subgraph>(&found->second) : nullptr;
  return graph != nullptr ? graph->get() : nullptr;
}

}  // namespace

void Matcher::Add(const Graph& graph) {
  for (const auto& [name, tensor] : graph.constants) constants_[name] = &tensor;
  // A request may send another value for these.
  for (const GraphInput& input : graph.defaults) constants_.erase(input.name);
  for (const Node& node : graph.nodes) {
    for (const std::string& output : node.outputs) {
      if (!output.empty()) makers_[output] = &node;
    }
    for (const auto& [name, attribute] : node.attributes) {
      if (const auto* subgraph = std::get_if<Subgraph>(&attribute)) Add(**subgraph);
      const auto* tensor = std::get_if<Literal>(&attribute);
      if (tensor != nullptr && node.domain == "ai.onnx" && node.op_type == "Constant" &&
          node.outputs.size() == 1)
        constants_[node.outputs[0]] = tensor;
    }
  }
}

const Node* Matcher::MakerOf(const std::string& value) const {
  const auto found = makers_.find(value);
  return found != makers_.end() ? found->second : nullptr;
}

const std::string& Matcher::SourceOf(const std::string& value) const {
  constexpr int kLongestChain = 8;  // A malformed graph may have a cycle.
  const std::string* source = &value;
  for (int i = 0; i < kLongestChain; ++i) {
    const Node* node = MakerOf(*source);
    if (node == nullptr || node->domain != "ai.onnx" || node->inputs.empty()) break;
    if (node->op_type != "Identity" &&
        (node->op_type != "CastLike" || !constants_.contains(node->inputs[0])))
      break;
    source = node->inputs.data();
  }
  return *source;
}

const Literal* Matcher::TensorAt(const std::string& value) const {
  const auto found = constants_.find(SourceOf(value));
  return found != constants_.end() ? found->second : nullptr;
}

std::optional<Integers> Matcher::ConstantAt(const std::string& value) const {
  const Literal* tensor = TensorAt(value);
  return tensor != nullptr ? IntegersIn(*tensor) : std::nullopt;
}

std::optional<Labelled> Matcher::Match(const Pattern& pattern, const std::string& value,
                                       Labelled labelled) const {
  return MatchValue(pattern, value, labelled) ? std::optional(std::move(labelled)) : std::nullopt;
}

bool Matcher::MatchValue(const Pattern& pattern, const std::string& value,
                         Labelled& labelled) const {
  const std::string& source = SourceOf(value);
  if (pattern.label != nullptr &&
      labelled.try_emplace(pattern.label, source).first->second != source)
    return false;
  if (pattern.constant) return ConstantAt(source) == pattern.constant;
  if (pattern.op_type != nullptr) return MatchNode(pattern, source, labelled);
  for (const Pattern& choice : pattern.choices) {
    if (Labelled tried = labelled; MatchValue(choice, source, tried)) {
      labelled = std::move(tried);
      return true;
    }
  }
  return pattern.choices.empty();
}

bool Matcher::MatchNode(const Pattern& pattern, const std::string& value,
                        Labelled& labelled) const {
  const Node* node = MakerOf(value);
  if (node == nullptr || node->domain != "ai.onnx" || node->op_type != pattern.op_type ||
      std::ranges::find(node->outputs, value) - node->outputs.begin() != pattern.output ||
      !HasAttributes(*node, pattern.attributes))
    return false;
  std::vector<std::string> inputs = node->inputs;
  for (const char* name : {"body", "then_branch", "else_branch"}) {
    const Graph* subgraph = SubgraphOf(*node, name);
    if (subgraph == nullptr) continue;
    if (subgraph->inputs.size() != pattern.body_inputs.size()) return false;
    for (size_t i = 0; i < subgraph->inputs.size(); ++i) {
      if (!MatchValue(Any(pattern.body_inputs[i]), subgraph->inputs[i].name, labelled))
        return false;
    }
    for (const GraphOutput& output : subgraph->outputs) inputs.push_back(output.name);
  }
  return std::ranges::equal(pattern.inputs, inputs,
                            [&](const Pattern& wanted, const std::string& input) {
                              return MatchValue(wanted, input, labelled);
                            });
}

}  // namespace fenc
