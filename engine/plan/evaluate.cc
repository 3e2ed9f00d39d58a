#include "engine/plan/evaluate.h"

#include <algorithm>
#include <charconv>

#include "base/quote.h"
#include "base/status.h"
#include "engine/ops/nan_guard.h"
#include "engine/ops/primitives.h"
#include "engine/plan/image_map.h"
#include "kernels/cpu/kernels.h"
#include "kernels/table/index.h"

namespace fenc {
namespace {

// TensorFlow's are INT32.
bool HoldsSizes(DataType type) { return type == DataType::kInt64 || type == DataType::kInt32; }

// Whether it is a Cast that changes none of the sizes, or the marks that stand for unknown ones.
bool CastsSizes(const Operation& operation, const Operands& inputs, const TensorType& output) {
  const Pointwise* pointwise = operation.traits().pointwise;
  return pointwise != nullptr && pointwise->FunctionFor(inputs)->op == Op::kCast &&
         inputs[0].partial_data && std::ranges::all_of(inputs[0].KnownIntegers(), [&](Word size) {
           return Narrow(output.dtype, size) == size;
         });
}

}  // namespace

bool IsSmallEnough(const TensorType& output, const Operands& inputs) {
  constexpr int64_t kMaxBytes = 1 << 20;
  const int64_t given = inputs.empty() || !inputs[0].data ? 0 : inputs[0].data->size();
  return ByteSize(output).value_or(INT64_MAX) <= std::max(given, kMaxBytes);
}

std::vector<int> InputsOf(const Operation& operation, const Operands& inputs,
                          const LoweredStep& step) {
  if (step.inputs) return *step.inputs;
  std::vector<int> positions;
  for (int i = 0; i < std::ssize(inputs); ++i) {
    if (!operation.IsParameter(i)) positions.push_back(i);
  }
  return positions;
}

absl::StatusOr<std::vector<HostBuffer>> Evaluate(const Operation& operation, const Operands& inputs,
                                                 const Types& outputs) {
  if (const ShapeReader* reader = operation.traits().shape_reader) {
    const Shape sizes = reader->FromShape(inputs);
    return std::vector{Literal::List({sizes.begin(), sizes.end()}).data};
  }
  if (const ImageMap* map = operation.traits().image_map) {
    FENC_ASSIGN_OR_RETURN(const HostBuffer results, map->Evaluate(inputs, outputs[0]));
    return std::vector{results};
  }
  if (operation.IsView(inputs)) return std::vector{*inputs[0].data};

  std::vector<HostBuffer> results;
  for (const TensorType& type : outputs) {
    FENC_ASSIGN_OR_RETURN(const int64_t bytes, ByteSize(type));
    if (!IsSmallEnough(type, inputs))
      return Invalid(ToString(type), " is too large to decide a shape");
    FENC_ASSIGN_OR_RETURN(results.emplace_back(), HostBuffer::Allocate(bytes));
  }
  const auto is_empty = [](const HostBuffer& result) { return result.size() == 0; };
  if (std::ranges::all_of(results, is_empty)) return results;
  for (const LoweredStep& lowered : operation.Lower(inputs, outputs)) {
    if (is_empty(results[lowered.output])) continue;
    void* const targets[] = {results[lowered.output].data()};
    std::vector<const void*> sources;
    for (const int i : InputsOf(operation, inputs, lowered))
      sources.push_back(inputs[i].data->data());
    StepStatus status;
    cpu::Run(lowered.step, {.inputs = sources,
                            .outputs = targets,
                            .status = &status,
                            .coefficients = lowered.coefficients.data()});
    if (status.failed()) return FaultOf(lowered.step, status);
  }
  return results;
}

absl::StatusOr<std::optional<Literal>> EvaluateLookup(LookupStep step, const Table& table,
                                                      const Operand& keys) {
  Literal values{{step.value_type, keys.shape}};
  if (!IsSmallEnough(values.type, {})) return std::nullopt;
  step.count = values.size();
  FENC_ASSIGN_OR_RETURN(values.data, HostBuffer::Allocate(step.count * SizeOf(step.value_type)));
  FENC_ASSIGN_OR_RETURN(const Index index, BuildIndex(table, IndexKind::kSorted, Device::kCpu));
  const void* const sources[] = {keys.data->data()};
  void* const targets[] = {values.data.data()};
  StepStatus status;
  cpu::Run(step, {.inputs = sources,
                  .outputs = targets,
                  .tables = {&index.view, 1},
                  .table_statuses = &status});
  return status.unknown_keys == 0 ? std::optional(values) : std::nullopt;
}

std::optional<HostBuffer> EvaluatePartly(const Operation& operation, Operands inputs,
                                         const TensorType& output) {
  const int64_t size = FreeProduct(output.shape);
  if (!HoldsSizes(output.dtype) || size == kFreeDim || size > kMaxTensorRank) return std::nullopt;
  if (operation.traits().shape_reader == nullptr) {
    if (!operation.traits().only_moves && !CastsSizes(operation, inputs, output))
      return std::nullopt;
    for (size_t i = 0; i < inputs.size(); ++i) {
      Operand& input = inputs[i];
      if (!input.present || input.data) continue;
      if (!input.partial_data || operation.IsParameter(i) || (operation.traits().gathers && i == 1))
        return std::nullopt;
      input.data = input.partial_data;
    }
  }
  const absl::StatusOr<std::vector<HostBuffer>> data = Evaluate(operation, inputs, {output});
  return data.ok() ? std::optional(data->front()) : std::nullopt;
}

std::string FormatKey(DataType type, Word word) {
  if (type == DataType::kBytes) return Quote(ViewOf(TextOfWord(word)));
  char text[32];
  char* end = text;
  WithKeyType(type, [&]<typename Key>(Key) {
    end = std::to_chars(text, text + sizeof(text), FromWord<Key>(word)).ptr;
  });
  return {text, end};
}

absl::Status FaultOf(const Step& step, const StepStatus& status) {
  const int64_t position = status.first_failing_element() % kFirstItemFault;
  const auto* bag = std::get_if<BagStep>(&step);
  const auto* list = std::get_if<ListStep>(&step);
  if ((bag != nullptr || list != nullptr) && status.first_failing_element() < kFirstItemFault) {
    const Lists& lists = bag != nullptr ? bag->lists : list->lists;
    return Invalid("the offset at position ", position, " is ", status.bad_value,
                   ", but offsets must start at 0, never fall, and ",
                   lists.has_last_offset ? "end at" : "not pass", " the number of items, ",
                   lists.items);
  }
  if (status.bad_value == kIndexOfNan) {
    return Invalid("the index at position ", position,
                   " was cast from NaN or from a number out of range; impute or clip it first");
  }
  const auto* gather = std::get_if<GatherStep>(&step);
  const int64_t size = bag != nullptr    ? bag->vectors
                       : list != nullptr ? list->width
                                         : gather->indexed[position % gather->depth].size;
  return Invalid("the index ", status.bad_value, " at position ", position,
                 " is out of range for an axis of size ", size);
}

}  // namespace fenc
