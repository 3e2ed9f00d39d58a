// The one list of operators, and what each family of them is given to parse a node.
#pragma once

#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "kernels/table/table.h"
#include "server/graph/graph.h"
#include "server/ops/attributes.h"
#include "server/ops/operation.h"

namespace fenc {

struct TableOptions {
  enum class Duplicates { kFirst, kLast, kError };

  Duplicates duplicates = Duplicates::kFirst;
  bool unknown_fails = false;
};

struct NodeTable {
  DType key_type;
  DType value_type;
  Table table;
};

struct ParseContext {
  const Node& node;
  Attributes& attributes;
  const Types& inputs;
  const TableOptions& table_options;
  int outputs;  // Not counting omitted ones at the end.

  // What parsing leaves for the plan.
  std::vector<NodeTable> tables;
  std::vector<std::string> warnings;
};

// How an operator relates to the order of its input's axes.
enum class Layout {
  kFixed,
  kElementwise,  // Any order, and any rank, will do.
  kImage,        // Defined on NCHW, with a form for NHWC.
};

struct OperatorInfo {
  const char* domain = "ai.onnx";
  const char* op_type = nullptr;
  absl::StatusOr<OperationPtr> (*parse)(ParseContext&) = nullptr;
  Layout layout = Layout::kFixed;
  bool runs_on_gpu = true;
  int inputs = 1;
  int most_outputs = 1;
};

// Each family's file lists its own operators.
std::span<const OperatorInfo> BlockShuffleOperators();
std::span<const OperatorInfo> LabelEncoderOperators();
std::span<const OperatorInfo> MovementOperators();
std::span<const OperatorInfo> PoolingOperators();

std::vector<const OperatorInfo*> AllOperators();

// Null if fenc has no such operator.
const OperatorInfo* FindOperator(const std::string& domain, const std::string& op_type);

}  // namespace fenc
