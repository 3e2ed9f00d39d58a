// A model as its file describes it, free of protobuf and not yet given any meaning.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <absl/status/status.h>

#include "engine/graph/literal.h"

namespace fenc {

// Lists are rank-1 tensors. An attribute that cannot be read holds the reason, which
// matters only if the node's operator is one that fenc has.
using Attribute = std::variant<int64_t, float, std::string, Literal, absl::Status>;

struct Node {
  std::string name;    // Never empty, and unique in its graph.
  std::string domain;  // "ai.onnx" for the default domain.
  std::string op_type;
  int64_t opset = 0;
  std::vector<std::string> inputs;  // An omitted one is "".
  std::vector<std::string> outputs;
  std::map<std::string, Attribute> attributes;
};

struct GraphInput {
  std::string name;
  TensorType type;
};

struct GraphOutput {
  std::string name;
  std::optional<TensorType> declared_type;
};

struct Graph {
  std::vector<GraphInput> inputs;
  std::vector<GraphOutput> outputs;
  std::map<std::string, Literal> constants;
  std::vector<Node> nodes;
  // The names that the model's metadata gives to the columns of an input or an output.
  std::map<std::string, std::vector<std::string>> column_names;
};

}  // namespace fenc
