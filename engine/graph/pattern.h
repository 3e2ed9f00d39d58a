// Recognises the ways in which exporters spell something that ONNX has no operator for.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "engine/graph/graph.h"

namespace fenc {

using Integers = std::vector<int64_t>;
using Labelled = std::map<std::string, std::string>;  // The value that each label stands for.

// How a value must be made: by an operator, as a constant, in one of several ways, or in any way.
// An Identity, or a CastLike of a constant, is passed over.
struct Pattern {
  const char* op_type = nullptr;
  // After a node's own come the outputs of its subgraphs: a Loop's body, or an If's two branches.
  std::vector<Pattern> inputs;
  // Integers, or tensors of one. The node may have no others, but for those that restate a default.
  std::map<std::string, int64_t> attributes;
  std::optional<Integers> constant;
  const char* label = nullptr;  // Values with one label must be the same value.
  std::vector<Pattern> choices;
  // For a Loop: a label for each input of its body.
  std::vector<const char*> body_inputs;
  int output = 0;
};

inline Pattern Any(const char* label = nullptr) { return {.label = label}; }
inline Pattern Constant(Integers elements) { return {.constant = std::move(elements)}; }
inline Pattern Either(std::vector<Pattern> choices) { return {.choices = std::move(choices)}; }
inline Pattern Named(const char* label, Pattern pattern) {
  pattern.label = label;
  return pattern;
}
inline Pattern Unsqueezed(Pattern value, int64_t axis) {
  return {"Unsqueeze", {std::move(value), Constant({axis})}};
}

// The graph's names must be unique, as InlineFunctions leaves them, and it must not change
// meanwhile.
class Matcher {
 public:
  explicit Matcher(const Graph& graph) { Add(graph); }

  // `labelled` has the labels that are settled already.
  std::optional<Labelled> Match(const Pattern& pattern, const std::string& value,
                                Labelled labelled = {}) const;

  // Null unless it is an initializer, or a Constant's tensor.
  const Literal* TensorAt(const std::string& value) const;
  // Nothing unless it is a constant of one or two whole numbers.
  std::optional<Integers> ConstantAt(const std::string& value) const;
  const Node* MakerOf(const std::string& value) const;

 private:
  void Add(const Graph& graph);
  const std::string& SourceOf(const std::string& value) const;
  bool MatchValue(const Pattern& pattern, const std::string& value, Labelled& labelled) const;
  bool MatchNode(const Pattern& pattern, const std::string& value, Labelled& labelled) const;

  absl::flat_hash_map<std::string, const Node*> makers_;
  absl::flat_hash_map<std::string, const Literal*> constants_;
};

}  // namespace fenc
