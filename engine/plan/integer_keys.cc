#include "engine/plan/integer_keys.h"

#include <algorithm>

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include "base/text.h"
#include "engine/ops/primitives.h"
#include "engine/plan/evaluate.h"

namespace fenc {
namespace {

// Nothing if a row's size is free, or too large to follow.
std::optional<TensorType> OneRowOf(const TensorType& type) {
  constexpr int64_t kMaxWidth = 4096;
  if (type.rank() < 2) return std::nullopt;
  TensorType row{DataType::kInt64, type.shape};
  row.shape[0] = 1;
  const int64_t width = FreeProduct(row.shape);
  return width >= 1 && width <= kMaxWidth ? std::optional(row) : std::nullopt;
}

bool IsMoved(const Operation& operation, const Operands& inputs, size_t i) {
  return inputs[i].dtype == DataType::kBytes && inputs[i].present && !operation.IsParameter(i);
}

}  // namespace

void IntegerKeys::Note(ParseContext& context, const OperationPtr& operation, const Values& operands,
                       ValueId output) {
  if (operation->traits().text_cast != nullptr) {
    const DataType type = context.OperandOf(operands[0]).dtype;
    if (type == DataType::kUint64) unsigned_[output] = operands[0];
    if (IsInteger(type) && type != DataType::kUint64)
      twins_[output] = {EmitCast(context, operands[0], DataType::kInt64)};
    return;
  }
  const auto has_twin = [&](ValueId id) { return twins_.contains(id); };
  if (!operation->traits().only_moves || std::ranges::none_of(operands, has_twin)) return;
  if (std::optional<Twin> twin = Join(context, operation, operands, output))
    twins_[output] = *std::move(twin);
}

std::optional<IntegerKeys::Twin> IntegerKeys::Join(ParseContext& context,
                                                   const OperationPtr& operation,
                                                   const Values& operands, ValueId output) const {
  Operands inputs;
  for (const ValueId id : operands) inputs.push_back(context.OperandOf(id));
  Values twins = operands;
  Operands rows = inputs;
  bool is_mixed = false;
  bool has_rows = true;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!IsMoved(*operation, inputs, i)) {
      has_rows &= !inputs[i].present || inputs[i].data.has_value();
      continue;
    }
    const auto found = twins_.find(operands[i]);
    const Twin* twin = found != twins_.end() ? &found->second : nullptr;
    is_mixed |= twin == nullptr || twin->has_integers;
    // Other text needs only a stand-in of its shape.
    twins[i] = twin != nullptr ? twin->integers
                               : EmitCast(context, Emit(context, Op::kEqual, {twins[i], twins[i]}),
                                          DataType::kInt64);
    const std::optional<TensorType> row = OneRowOf(inputs[i]);
    has_rows &= row.has_value();
    if (!row) continue;
    const std::vector<int64_t> same(Product(row->shape), twin != nullptr ? 1 : 0);
    rows[i] = {
        *row, true,
        (twin != nullptr && twin->has_integers ? *twin->has_integers : Literal::List(same)).data};
  }
  if (!is_mixed) return Twin{context.Emit(operation, twins)};
  const std::optional<TensorType> row = OneRowOf(context.OperandOf(output));
  if (!has_rows || !row || !MovesWithinRows(*operation, inputs)) return std::nullopt;
  const absl::StatusOr<std::vector<HostBuffer>> moved = Evaluate(*operation, rows, {*row});
  if (!moved.ok()) return std::nullopt;
  const Literal marks{*row, moved->front()};
  const bool all_have = std::ranges::count(marks.values<int64_t>(), 0) == 0;
  return Twin{context.Emit(operation, twins), all_have ? std::nullopt : std::optional(marks)};
}

std::optional<ValueId> IntegerKeys::IntegersOf(ValueId text) const {
  const auto found = twins_.find(text);
  if (found == twins_.end() || found->second.has_integers) return std::nullopt;
  return found->second.integers;
}

std::optional<ValueId> IntegerKeys::DigitsOf(ValueId text) const {
  const auto found = unsigned_.find(text);
  return found != unsigned_.end() ? found->second : IntegersOf(text);
}

std::pair<Literal, Literal> WithIntegerKeys(const Literal& keys, const Literal& values) {
  const int size = SizeOf(values.type.dtype);
  std::vector<int64_t> integers;
  std::vector<std::byte> kept;
  for (const std::byte* value = values.data.data(); const Text key : keys.values<Text>()) {
    int64_t integer = 0;
    if (absl::SimpleAtoi(ViewOf(key), &integer) && absl::AlphaNum(integer).Piece() == ViewOf(key)) {
      integers.push_back(integer);
      kept.insert(kept.end(), value, value + size);
    }
    value += size;
  }
  // Values that are text still point into the first list's memory.
  const auto owner =
      std::make_shared<std::pair<std::vector<std::byte>, HostBuffer>>(std::move(kept), values.data);
  const Literal new_values{{values.type.dtype, {std::ssize(integers)}},
                           HostBuffer::Adopt(owner, owner->first.data(), std::ssize(owner->first))};
  return {Literal::List(std::move(integers)), new_values};
}

}  // namespace fenc
