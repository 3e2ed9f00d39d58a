// A model as its file describes it, free of protobuf and not yet given any meaning.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include <absl/status/status.h>

#include "engine/graph/image_settings.h"
#include "engine/graph/literal.h"

namespace fenc {

// Of the operators that are fenc's own.
inline constexpr char kOwnDomain[] = "fenc";

struct Graph;
using Subgraph = std::shared_ptr<const Graph>;

// Lists are rank-1 tensors. An attribute that cannot be read holds the reason, which
// matters only if the node's operator is one that fenc has.
using Attribute = std::variant<int64_t, float, std::string, Literal, Subgraph, absl::Status>;

struct Node {
  std::string name;    // Never empty, and unique in its graph.
  std::string domain;  // "ai.onnx" for the default domain.
  std::string op_type;
  int64_t opset = 0;
  std::vector<std::string> inputs;  // An omitted one is "".
  std::vector<std::string> outputs;
  std::map<std::string, Attribute> attributes;

  std::string overload;  // Tells apart local functions of one name.
  // In a function: for each attribute that the caller gives, the function's name for it.
  std::map<std::string, std::string> references;
  bool input_is_decoded = false;  // For a decoder whose work is done before its graph runs.
  int place_in_file = -1;  // Among the nodes of the file's main graph, if it is one of those.
};

inline Node IdentityNode(std::string name, std::string input, std::string output) {
  return {std::move(name), "ai.onnx", "Identity", 1, {std::move(input)}, {std::move(output)}};
}

struct GraphInput {
  std::string name;
  TensorType type;  // Of a sequence's elements, until FoldSequences.
  bool is_sequence = false;
  bool is_typed = true;  // A subgraph need not declare its inputs.
};

struct GraphOutput {
  std::string name;
  std::optional<TensorType> declared_type;
};

// In a model's metadata.
inline constexpr char kSelfTestKey[] = "fenc.self_test";
inline constexpr char kFoldedUpdatesKey[] = "fenc.folded_updates";

struct Graph {
  std::vector<GraphInput> inputs;
  std::vector<GraphOutput> outputs;
  std::map<std::string, Literal> constants;
  std::vector<GraphInput> defaults;  // The constants that a request may override.
  std::vector<Node> nodes;
  // The names that the model's metadata gives to the columns of an input or an output.
  std::map<std::string, std::vector<std::string>> column_names;
  // What the metadata says that clients send for a null, by input.
  std::map<std::string, std::variant<int64_t, std::string>> nulls;
  ImageSettings image_settings;
  std::string self_test;       // See SelfTest. Empty if it has none.
  std::string folded_updates;  // See UpdateLog. Likewise.
};

}  // namespace fenc
