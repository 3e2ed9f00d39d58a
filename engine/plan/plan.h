// What a model will run, on which device and in which layout. It is made once, at load.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "base/device.h"
#include "engine/ops/operation.h"
#include "engine/ops/registry.h"
#include "engine/options.h"
#include "engine/plan/port_hints.h"
#include "kernels/table/index.h"

namespace fenc {

struct Value {
  TensorType type;
  std::optional<HostBuffer> constant;
  std::optional<HostBuffer> partial_data;  // See Operand.
  bool is_parameter = false;               // Some shape depends on its elements.
  bool read_on_gpu = false;
  bool needs_steps = false;  // A table, a routine or text has a part in it, so it is no parameter.
  bool is_late = false;      // Its size is known only once it has been computed; see Routine.
};

// A model's input or output.
struct Port {
  std::string name;
  ValueId value = 0;
  PortHints hints;
  std::optional<TensorType> declared_type;  // For an output, unless inference contradicts it.
  ValueId default_value = kNoValue;         // For an input that a request may leave out.
};

struct PlanNode {
  // Each name once, in the nodes' order.
  void TakeNamesOf(std::span<const PlanNode* const> nodes);

  std::vector<std::string> names;      // The model's nodes that this one does the work of.
  const OperatorInfo* info = nullptr;  // Null for a fused node.
  OperationPtr operation;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<int> tables;  // One for each lookup that it makes, per element or per row.
  Device device = Device::kCpu;
  bool channels_last = false;
  bool makes_strings = false;    // Inside a fused node.
  bool runs_at_binding = false;  // It is shape arithmetic, and no step.
  int image_map = -1;            // If it is one: its place in plan.image_maps.
  bool only_infers = false;      // Just its output's shape is needed, as inside a fused step.
};

// Whether it is an operation on lists, with offsets.
bool TakesOffsets(const PlanNode& node);

struct PlanTable {
  std::string name;  // Its node's.
  std::string label;
  DataType key_type = DataType::kInt64;
  DataType value_type = DataType::kInt64;
  int64_t keys = 0;
  int64_t duplicates = 0;
  bool has_wide_keys = false;  // Some are integers that FP32 cannot tell from their neighbours.
  Device device = Device::kCpu;
  IndexKind index = IndexKind::kSorted;
  int64_t bytes = 0;            // 0 if an equal table holds the memory.
  int64_t host_copy_bytes = 0;  // Of the index that the same model has for the CPU.
  std::string feature;  // Such as "city" or "X[3]"; empty if its keys are from several inputs.
  // False for an imputer's table, which only asks whether a key is missing. Its misses are no
  // unknown keys: they are not counted, and never refuse a request.
  bool is_vocabulary = true;
  bool unknown_fails = false;  // As in its step.
  // A key that the table lacks, which is looked up in place of a NaN that was cast to an integer.
  std::optional<Word> stand_in_for_nan;
  std::optional<KeyValue> marker;  // The key that would mean "missing", were it an imputer's.
};

// A node of the model that ONNX Runtime runs, or that is on the CPU although the plan is for the
// GPU.
struct Fallback {
  std::string name;
  std::string op_type;
  std::string domain;
  int64_t opset = 0;
  std::string reason;
  bool is_delegated = false;
};

struct Plan {
  ValueId AddValue(TensorType type);
  ValueId AddConstant(const Literal& tensor);
  Operand OperandOf(ValueId id) const;
  Operands OperandsOf(const Values& ids) const;
  bool IsStep(const PlanNode& node) const;
  Link LinkOf(const PlanNode& node) const;
  bool Uses(Device device) const;
  const TensorType& TypeOf(const Port& port) const { return values[port.value].type; }

  std::vector<Value> values;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<PlanNode> nodes;  // In running order.
  std::vector<PlanTable> tables;
  std::vector<Fallback> fallbacks;
  std::vector<std::string> warnings;
  std::vector<int> image_maps;  // The nodes that take image files. Place lists them.
  ImageSettings image_settings;
  std::string why_not_row_wise;
  bool row_wise = false;     // Requests may be merged.
  bool also_on_cpu = false;  // The model has a second plan, for small requests.
  bool has_late_outputs = false;
  std::string self_test;
  int64_t update = 0;  // The number of the last one that its tables were built with.
  // Inputs that this plan takes as constants. A request that sends one runs another plan, which
  // takes this much memory, or is refused for this reason.
  std::vector<std::string> defaults;
  PerDevice<int64_t> bytes_for_overrides;
  std::string why_no_overrides;
  std::vector<HostBuffer> texts;  // Keeps alive what string constants and table values point to.
  int64_t text_bytes = 0;         // The memory that this takes.
};

struct PlannedModel {
  Plan plan;
  std::vector<Index> indexes;            // One for each of plan.tables, still in host memory.
  std::unique_ptr<PlannedModel> on_cpu;  // If plan.also_on_cpu.
  std::unique_ptr<PlannedModel>
      for_overrides;  // Its inputs are the first plan's, and its defaults.
};

// What a model holds for as long as it is loaded.
PerDevice<int64_t> MemoryOf(const Plan& plan);

// Such as: node "pool" (MaxPool).
std::string Label(const PlanNode& node);

// For a node that takes image files. Such as: input "image": the file at position 3.
std::string NameFile(const Plan& plan, const PlanNode& node, int64_t position);

}  // namespace fenc
