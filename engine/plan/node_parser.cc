#include "engine/plan/node_parser.h"

#include <algorithm>
#include <cmath>

#include "base/status.h"
#include "engine/ops/image_operation.h"
#include "engine/ops/lists.h"
#include "engine/ops/primitives.h"
#include "engine/ops/routine.h"
#include "engine/plan/evaluate.h"
#include "engine/plan/image_map.h"
#include "engine/plan/missing_keys.h"

namespace fenc {
namespace {

bool CanFold(const Operation& operation, const Operands& inputs, const Types& outputs) {
  if (const ShapeReader* reader = operation.traits().shape_reader)
    return FreeProduct(reader->FromShape(inputs)) != kFreeDim;
  if (operation.traits().routine != nullptr) return false;
  const auto is_known = [](const Operand& input) { return !input.present || input.data; };
  const auto is_small = [&](const TensorType& type) { return IsSmallEnough(type, inputs); };
  return std::ranges::all_of(inputs, is_known) &&
         (operation.IsView(inputs) || std::ranges::all_of(outputs, is_small));
}

bool HasWideKeys(const Literal& keys) {
  constexpr int64_t kWidest = 1 << 24;
  const auto is_wide = [](auto key) { return key > kWidest || key < -kWidest; };
  if (keys.type.dtype == DataType::kInt64)
    return std::ranges::any_of(keys.values<int64_t>(), is_wide);
  if (keys.type.dtype == DataType::kInt32)
    return std::ranges::any_of(keys.values<int32_t>(), is_wide);
  return keys.type.dtype == DataType::kFp32 &&
         std::ranges::any_of(keys.values<float>(), [&](float key) {
           return is_wide(double{key}) && std::abs(key) < 0x1p63;
         });
}

}  // namespace

absl::Status NodeParser::CheckCounts() const {
  const int64_t extra = std::ssize(inputs) - info_.inputs;
  if (extra < 0 || extra > info_.optional_inputs) {
    return Invalid("it has ", inputs.size(), " inputs; expected ",
                   extra < 0 ? info_.inputs : info_.inputs + info_.optional_inputs);
  }
  if (std::ranges::count(std::span(inputs).first(info_.inputs), kNoValue) > 0) {
    return Invalid("one of the inputs that it needs is left out");
  }
  if (node.outputs.empty() || std::ssize(node.outputs) > info_.max_outputs) {
    return Invalid("it has ", node.outputs.size(), " outputs; expected ",
                   node.outputs.empty() ? 1 : info_.max_outputs);
  }
  const auto is_bf16 = [&](ValueId id) { return OperandOf(id).dtype == DataType::kBf16; };
  if (node.op_type != "Identity" && std::ranges::any_of(inputs, is_bf16))
    return Unsupported("it does not work on BF16, which only an output may be; cast last");
  return info_.takes_images() ? KnownRank(*this, input()).status() : absl::OkStatus();
}

absl::StatusOr<Values> NodeParser::Parse(const Values& node_inputs) {
  inputs = node_inputs;
  FENC_RETURN_IF_ERROR(CheckCounts());
  const bool is_channels_last =
      node.domain == kChannelsLastDomain && info_.layout == Layout::kImage;
  if (is_channels_last) inputs[0] = EmitChannelsFirst(*this, inputs[0]);
  absl::StatusOr<Values> outputs;
  if (info_.expand != nullptr) {
    outputs = info_.expand(*this);
  } else {
    absl::StatusOr<OperationPtr> operation = info_.parse(*this);
    outputs = operation.ok() ? Add(*operation, inputs) : operation.status();
  }
  for (size_t i = 0; is_channels_last && outputs.ok() && i < outputs->size(); ++i)
    (*outputs)[i] = EmitChannelsLast(*this, (*outputs)[i]);
  // A malformed attribute read as absent, so it is the cause of whatever else went wrong.
  FENC_RETURN_IF_ERROR(attributes.status());
  FENC_RETURN_IF_ERROR(status_);
  if (outputs.ok()) FENC_RETURN_IF_ERROR(attributes.CheckAllRead());
  return outputs;
}

ValueId NodeParser::FirstOrKeepError(const absl::StatusOr<Values>& outputs) {
  status_.Update(outputs.status());
  return outputs.ok() ? outputs->front() : kNoValue;
}

ValueId NodeParser::Emit(OperationPtr operation, const Values& operands) {
  return status_.ok() ? FirstOrKeepError(Add(operation, operands)) : kNoValue;
}

ValueId NodeParser::EmitLookup(ValueId input, const Literal& keys, const Literal& values,
                               const Literal& fallback, bool unknown_fails) {
  return status_.ok() ? FirstOrKeepError(AddLookup(input, keys, values, fallback, unknown_fails))
                      : kNoValue;
}

ValueId NodeParser::EmitHash(ValueId input, HashFunction function) {
  const std::optional<ValueId> integers = state_.integer_keys.DigitsOf(input);
  input = WithNanAsLowest(integers.value_or(input));
  function.operand = OperandOf(input).dtype;
  function.of_digits = integers.has_value();
  return Emit(std::make_shared<Hash>(function), {input});
}

ValueId NodeParser::EmitImageMap(Graph body, Stacking stacking) {
  return status_.ok() ? FirstOrKeepError(AddImageMap(std::move(body), stacking)) : kNoValue;
}

absl::StatusOr<Values> NodeParser::AddImageMap(Graph body, Stacking stacking) {
  const auto files = std::ranges::find(graph_.plan.inputs, inputs[0], &Port::value);
  if (files == graph_.plan.inputs.end() || !state_.plan_body || body.inputs.size() != inputs.size())
    return Unsupported("its files must come straight from an input of the model");
  files->hints.holds_files = true;
  // What is known at load becomes a constant of the body, and the rest its parameters.
  Values operands = {inputs[0]};
  std::vector<GraphInput> given = std::exchange(body.inputs, {body.inputs[0]});
  for (size_t i = 1; i < inputs.size(); ++i) {
    const Operand operand = OperandOf(inputs[i]);
    if (operand.data) {
      body.constants[given[i].name] = {operand, *operand.data};
    } else {
      body.inputs.push_back({given[i].name, operand});
      operands.push_back(inputs[i]);
    }
  }
  body.image_settings = image_settings();
  FENC_ASSIGN_OR_RETURN(Plan plan, state_.plan_body(std::move(body)));
  return Append(std::make_shared<ImageMap>(std::move(plan), stacking), operands);
}

// For an operation that the guard cannot follow a NaN through. It goes in as the integer that ONNX
// Runtime casts it to.
ValueId NodeParser::WithNanAsLowest(ValueId id) {
  const DataType type = OperandOf(id).dtype;
  if (!nans_.Follows(id) || (type != DataType::kInt32 && type != DataType::kInt64)) return id;
  return EmitCast(*this, nans_.Replace(*this, id, type == DataType::kInt32 ? INT32_MIN : INT64_MIN),
                  type);
}

absl::StatusOr<Values> NodeParser::AddRoutine(const OperationPtr& operation, Values operands) {
  const Values given = operands;
  for (ValueId& id : operands) id = WithNanAsLowest(id);
  FENC_RETURN_IF_ERROR(status_);
  const Routine& routine = *operation->traits().routine;
  if (const Operand only = OperandOf(operands[0]); only.data && !routine.has_late_outputs()) {
    Allowance any(nullptr);
    FENC_ASSIGN_OR_RETURN(const auto results, routine.Run({{Literal{only, *only.data}}}, any));
    Values constants;
    for (const Literal& result : results) constants.push_back(Constant(result));
    return constants;
  }
  FENC_ASSIGN_OR_RETURN(Values outputs, Append(operation, operands));
  for (const ValueId id : outputs) graph_.plan.values[id].is_late = routine.has_late_outputs();
  if (OperandOf(outputs[0]).dtype == DataType::kBytes)
    state_.integer_keys.Note(*this, operation, given, outputs[0]);
  return outputs;
}

absl::StatusOr<Values> NodeParser::Add(const OperationPtr& operation, Values operands) {
  if (operation->traits().routine != nullptr) return AddRoutine(operation, std::move(operands));
  if (operation->traits().gathers && nans_.Follows(operands[1])) {
    const DataType type = OperandOf(operands[1]).dtype;
    if (type == DataType::kInt32 || type == DataType::kInt64)
      operands[1] = nans_.Replace(*this, operands[1], kIndexOfNan);
    FENC_RETURN_IF_ERROR(status_);
  }
  if (const ListOperation* list = operation->traits().list;
      list != nullptr && list->reads_items()) {
    operands[0] = WithNanAsLowest(operands[0]);
    FENC_RETURN_IF_ERROR(status_);
  }
  FENC_ASSIGN_OR_RETURN(Values outputs, Append(operation, operands));
  if (outputs.size() == 1) {
    if (OperandOf(outputs[0]).dtype == DataType::kBytes)
      state_.integer_keys.Note(*this, operation, operands, outputs[0]);
    outputs[0] = nans_.Note(*this, operation, operands, outputs[0]);
  } else if (std::ranges::any_of(operands, [&](ValueId id) { return nans_.Follows(id); })) {
    // The guard follows one output, and a NaN that it lost would find the key 0.
    return Unsupported(
        "it has several outputs, and reads integers that may have been NaN; cast after it");
  }
  return outputs;
}

absl::StatusOr<Values> NodeParser::Append(const OperationPtr& operation, const Values& operands,
                                          std::vector<int> tables) {
  Plan& plan = graph_.plan;
  const Operands given = plan.OperandsOf(operands);
  bool loose = false;
  for (size_t i = 0; i < given.size(); ++i) {
    const bool parameter = operation->IsParameter(i) && given[i].present;
    if (parameter && given[i].dtype == DataType::kBytes)
      return Invalid("input ", i, " cannot be strings");
    if (parameter && plan.values[operands[i]].needs_steps)
      return Unsupported("a shape cannot depend on what a table, a model or text gives");
    loose |= given[i].any_rank || (parameter && !given[i].data);
  }
  FENC_ASSIGN_OR_RETURN(const Types types,
                        loose ? operation->InferLoosely(given) : operation->Infer(given));
  const auto reads_steps = [&](ValueId id) {
    return id != kNoValue && !plan.values[id].constant &&
           (plan.values[id].needs_steps || plan.values[id].type.dtype == DataType::kBytes);
  };
  const Traits traits = operation->traits();
  const bool needs_steps =
      traits.shape_reader == nullptr && traits.image_map == nullptr &&
      (!tables.empty() || traits.routine != nullptr || std::ranges::any_of(operands, reads_steps));
  Values outputs;
  for (const TensorType& type : types) {
    FENC_RETURN_IF_ERROR(CheckSize(type));
    outputs.push_back(plan.AddValue(type));
    plan.values.back().needs_steps = needs_steps;
  }
  // Tables have no index yet.
  if (!loose && tables.empty() && CanFold(*operation, given, types)) {
    FENC_ASSIGN_OR_RETURN(const std::vector<HostBuffer> data, Evaluate(*operation, given, types));
    for (size_t i = 0; i < data.size(); ++i) plan.values[outputs[i]].constant = data[i];
  } else {
    if (!loose && outputs.size() == 1) {
      Value& value = plan.values[outputs[0]];
      value.partial_data = EvaluatePartly(*operation, given, types[0]);
      // Such as the height, from a shape of which only the number of images is free.
      if (value.partial_data &&
          std::ranges::count(plan.OperandOf(outputs[0]).KnownIntegers(), kFreeDim) == 0) {
        value.constant = std::exchange(value.partial_data, std::nullopt);
        return outputs;
      }
    }
    plan.nodes.push_back({{node.name}, &info_, operation, operands, outputs, std::move(tables)});
    plan.nodes.back().channels_last =
        operation->traits().channels_last || node.domain == kChannelsLastDomain;
  }
  return outputs;
}

absl::StatusOr<Values> NodeParser::AddLookup(ValueId input, const Literal& keys,
                                             const Literal& values, const Literal& fallback,
                                             bool unknown_fails) {
  const std::optional<ValueId> integers = state_.integer_keys.IntegersOf(input);
  if (integers && keys.type.dtype == DataType::kBytes && keys.size() == values.size()) {
    const auto [integer_keys, their_values] = WithIntegerKeys(keys, values);
    return AddLookup(*integers, integer_keys, their_values, fallback, unknown_fails);
  }
  Plan& plan = graph_.plan;
  const std::string label = Label({.names = {node.name}, .info = &info_});
  FENC_ASSIGN_OR_RETURN(const TableStore::Added added, state_.store.Add(keys, values));
  const Table& table = added.table;
  if (table.duplicates > 0 && state_.options.duplicates == TableOptions::Duplicates::kError) {
    return Invalid("it has ", table.duplicates, " duplicate key", table.duplicates == 1 ? "" : "s",
                   ", and fenc.yaml says \"duplicate_keys: error\"");
  }
  PlanTable facts{node.name,         label,      keys.type.dtype,
                  values.type.dtype, table.size, table.duplicates};
  // It matters only for keys that come from floats.
  facts.has_wide_keys = (IsFloat(keys.type.dtype) || nans_.Follows(input)) && HasWideKeys(keys);
  if (values.type.dtype == DataType::kBytes) {
    plan.texts.push_back(fallback.data);
    plan.text_bytes += BytesOfTexts(fallback.values<Text>());
    if (added.is_new) {
      plan.texts.push_back(values.data);
      facts.bytes = values.data.size() + BytesOfTexts(values.values<Text>());
    }
  }

  LookupStep step{.key_type = keys.type.dtype,
                  .value_type = values.type.dtype,
                  .default_value = fallback.Words()[0],
                  .unknown_fails = unknown_fails};
  FENC_RETURN_IF_ERROR(Lookup(step).Infer({OperandOf(input)}).status());
  if (nans_.Follows(input)) {
    facts.stand_in_for_nan = AbsentKey(table, step.key_type);
    input = nans_.Replace(*this, input, *facts.stand_in_for_nan);
    FENC_RETURN_IF_ERROR(status_);
    step.key_type = OperandOf(input).dtype;
  }
  // skl2onnx spells the constant that a text imputer fills in as a lookup of a constant.
  if (const Operand given = OperandOf(input); given.data) {
    FENC_ASSIGN_OR_RETURN(const std::optional<Literal> found, EvaluateLookup(step, table, given));
    if (found) {
      plan.text_bytes += facts.bytes;
      return Values{Constant(*found)};
    }
  }
  facts.marker = MarkerAmong(keys);
  facts.unknown_fails = unknown_fails;
  plan.tables.push_back(std::move(facts));
  graph_.tables.push_back(table);
  return Append(std::make_shared<Lookup>(step), {input},
                {static_cast<int>(plan.tables.size() - 1)});
}

}  // namespace fenc
