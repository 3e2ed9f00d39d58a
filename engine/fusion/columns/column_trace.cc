#include "engine/fusion/columns/column_trace.h"

#include <algorithm>
#include <numeric>

#include "engine/ops/primitives.h"
#include "engine/plan/evaluate.h"

namespace fenc {
namespace {

// Limits on what is traced. Past them, unfused steps run faster or planning would take too long.
constexpr int kMaxTracedRank = 3;
constexpr int64_t kMaxColumns = 4096;
constexpr size_t kMaxFormulas = 200'000;
constexpr size_t kMaxColumnsInAll = 2'000'000;
constexpr int kMaxHeight = 1000;

// The number of elements in a row; 0 if that is free or the tensor is not one to trace.
int64_t WidthOf(const TensorType& type) {
  if (type.rank() < 1 || type.rank() > kMaxTracedRank || type.dtype == DataType::kFp16) return 0;
  const int64_t width = FreeProduct(std::span(type.shape).subspan(1));
  return width >= 1 && width <= kMaxColumns ? width : 0;
}

Shape OneRowOf(Shape shape) {
  shape[0] = 1;
  return shape;
}

}  // namespace

ColumnTrace::ColumnTrace(const Plan& plan)
    : plan_(plan),
      made_(plan.values.size()),
      loaded_(plan.values.size()),
      is_output_(plan.values.size()),
      row_groups_(plan.values.size()) {
  std::iota(row_groups_.begin(), row_groups_.end(), 0);
  for (const Port& output : plan.outputs) is_output_[output.value] = true;
  size_t columns = 0;
  for (const PlanNode& node : plan.nodes) {
    if (formulas_.size() > kMaxFormulas || columns > kMaxColumnsInAll) break;
    std::optional<Row> row = Trace(node);
    if (row) columns += row->columns.size();
    const auto is_tall = [&](int column) { return formulas_[column].height > kMaxHeight; };
    if (row && std::ranges::none_of(row->columns, is_tall)) made_[node.outputs[0]] = std::move(row);
  }
}

std::optional<ColumnTrace::Row> ColumnTrace::Trace(const PlanNode& node) {
  const TensorType& output = plan_.values[node.outputs[0]].type;
  const Operands inputs = plan_.OperandsOf(node.inputs);
  if (node.runs_at_binding || node.only_infers || WidthOf(output) == 0 ||
      node.operation->traits().routine != nullptr)
    return std::nullopt;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].present || inputs[i].data) continue;
    if (node.operation->IsParameter(i) || WidthOf(inputs[i]) == 0) return std::nullopt;
  }

  const Operation* operation = node.operation.get();
  if (const auto* pointwise = operation->traits().pointwise) {
    return TracePointwise(node, inputs, *pointwise->FunctionFor(inputs));
  }
  if (inputs[0].data) return std::nullopt;
  if (const auto* lookup = operation->traits().lookup) return TraceLookup(node, lookup->step());
  if (const auto* hash = operation->traits().hash) return TraceHash(node, hash->function());
  if (const auto* reduction = operation->traits().reduction) {
    return TraceReduction(node, *reduction, inputs);
  }
  if (operation->IsView(inputs)) {
    const bool same_rows =
        WidthOf(inputs[0]) == WidthOf(output) && inputs[0].shape[0] == output.shape[0];
    return same_rows ? std::optional(*Read(node.inputs[0])) : std::nullopt;
  }
  return MovesWithinRows(*operation, inputs) ? TraceMovement(node, inputs) : std::nullopt;
}

std::optional<ColumnTrace::Row> ColumnTrace::TraceMovement(const PlanNode& node,
                                                           const Operands& inputs) {
  const bool gathers = node.operation->traits().gathers;
  Operands numbers = inputs;
  std::vector<int> row_groups;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (node.operation->IsParameter(i) || (gathers && i == 1)) continue;
    if (inputs[i].data) return std::nullopt;
    const Row& row = *Read(node.inputs[i]);
    numbers[i] = {{DataType::kInt64, OneRowOf(inputs[i].shape)},
                  true,
                  Literal::List({row.columns.begin(), row.columns.end()}).data};
    row_groups.push_back(row.row_group);
  }
  const TensorType output{DataType::kInt64, OneRowOf(plan_.values[node.outputs[0]].type.shape)};
  const absl::StatusOr<std::vector<HostBuffer>> moved =
      Evaluate(*node.operation, numbers, {output});
  if (!moved.ok()) return std::nullopt;
  // Joining tensors side by side is what proves that they have the same rows.
  for (const int row_group : row_groups) row_groups_[RootOf(row_group)] = RootOf(row_groups[0]);
  const std::vector<int64_t> columns = Literal{output, moved->front()}.Words();
  return Row{{columns.begin(), columns.end()}, row_groups[0]};
}

std::optional<ColumnTrace::Row> ColumnTrace::TracePointwise(const PlanNode& node,
                                                            const Operands& inputs,
                                                            Function function) {
  const Shape shape = OneRowOf(plan_.values[node.outputs[0]].type.shape);
  std::vector<Formula> made(Product(shape), {{.function = function}});
  std::optional<int> row_group;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Operand& input = inputs[i];
    const bool full_rank = input.shape.size() == shape.size();
    if (input.data ? (full_rank && input.shape[0] != 1) || input.dtype == DataType::kFp16
                   : !full_rank)
      return std::nullopt;
    const Row* row = input.data ? nullptr : Read(node.inputs[i]);
    // Either of two unrelated tensors might be a single row, broadcast over the other.
    if (row != nullptr && RootOf(row_group.value_or(row->row_group)) != RootOf(row->row_group))
      return std::nullopt;
    if (row != nullptr) row_group = row->row_group;
    const StridedView view = StridedView::Of(
        input.dtype, BroadcastAxes(full_rank ? OneRowOf(input.shape) : input.shape, shape));
    for (int64_t column = 0; column < std::ssize(made); ++column) {
      const int64_t place = view.PlaceOf(column);
      if (row != nullptr) {
        made[column].operands[i] = row->columns[place];
      } else {
        made[column].instruction.constants[i] = LoadWord(input.dtype, input.data->data(), place);
      }
    }
  }
  if (!row_group) return std::nullopt;
  Row result{.row_group = *row_group};
  for (const Formula& formula : made) result.columns.push_back(Add(Folded(formula)));
  return result;
}

// A one-hot's column is a choice between two constants, and stays one under arithmetic with more
// constants: Cast(x == 3) - 0.25 is Where(x == 3, 0.75, -0.25).
Formula ColumnTrace::Folded(const Formula& formula) const {
  constexpr int kConstant = Formula::kConstant;
  const Function function = formula.instruction.function;
  if (function.op == Op::kWhere || !IsFloat(function.result) ||
      std::ranges::count(formula.operands, kConstant) != 2)
    return formula;
  const int varying = formula.operands[0] == kConstant ? 1 : 0;
  const Formula& operand = formulas_[formula.operands[varying]];
  const auto choice = [&](int condition, Word if_true, Word if_false) {
    const auto apply = [&](Word word) {
      std::array<Word, 3> words = formula.instruction.constants;
      words[varying] = word;
      return Apply(function, words[0], words[1]);
    };
    return Formula{{.function = {Op::kWhere, function.result, function.result},
                    .constants = {0, apply(if_true), apply(if_false)}},
                   {condition, kConstant, kConstant}};
  };
  const auto& [condition, first, second] = operand.operands;
  const Op op = operand.instruction.function.op;
  if (op == Op::kEqual) return choice(formula.operands[varying], 1, 0);
  if (op != Op::kWhere || first != kConstant || second != kConstant) return formula;
  return choice(condition, operand.instruction.constants[1], operand.instruction.constants[2]);
}

std::optional<ColumnTrace::Row> ColumnTrace::TraceLookup(const PlanNode& node,
                                                         const LookupStep& step) {
  Row row = *Read(node.inputs[0]);
  const auto width = static_cast<int32_t>(row.columns.size());
  for (int32_t column = 0; column < width; ++column) {
    const ColumnInstruction instruction{.kind = ColumnInstruction::Kind::kLookUp,
                                        .function = {Op::kCopy, step.key_type, step.value_type},
                                        .unknown_fails = step.unknown_fails,
                                        .which = node.tables[0],
                                        .width = width,
                                        .column = column,
                                        .constants = {0, 0, step.default_value}};
    row.columns[column] =
        Add({instruction, {row.columns[column], Formula::kConstant, Formula::kConstant}});
  }
  return row;
}

ColumnTrace::Row ColumnTrace::TraceHash(const PlanNode& node, const HashFunction& function) {
  Row row = *Read(node.inputs[0]);
  for (int& column : row.columns) {
    column =
        Add({ColumnInstruction::Of(function), {column, Formula::kConstant, Formula::kConstant}});
  }
  return row;
}

// Along the last axis. A sum is not traced: it is usually long, and its terms are used again.
std::optional<ColumnTrace::Row> ColumnTrace::TraceReduction(const PlanNode& node,
                                                            const Reduction& reduction,
                                                            const Operands& inputs) {
  constexpr int64_t kMostFactors = 8;
  constexpr int64_t kMostTerms = 64;
  const std::vector<bool> reduced = *reduction.ReducedAxes(inputs);
  const int64_t length = inputs[0].shape.back();
  const bool multiplies =
      reduction.how() == AggregateStep::Kind::kProduct && length <= kMostFactors;
  const bool takes_max = reduction.how() == AggregateStep::Kind::kMax && length <= kMostTerms &&
                         IsInteger(inputs[0].dtype);
  if (reduced.front() || !reduced.back() || std::ranges::count(reduced, true) > 1 ||
      (!multiplies && !takes_max && (!reduction.finds_place() || length < 2)))
    return std::nullopt;
  const Row& row = *Read(node.inputs[0]);
  const bool last_wins = reduction.how() == AggregateStep::Kind::kLastMax;
  Row result{.row_group = row.row_group};
  for (int64_t first = 0; first < std::ssize(row.columns); first += length) {
    const std::span<const int> terms = std::span(row.columns).subspan(first, length);
    result.columns.push_back(multiplies  ? AddProduct(terms, inputs[0].dtype)
                             : takes_max ? AddMax(terms, inputs[0].dtype)
                                         : AddArgMax(terms, inputs[0].dtype, last_wins));
  }
  return result;
}

// As AggregateStep has it: in order, and FP32 as FP64.
int ColumnTrace::AddProduct(std::span<const int> factors, DataType type) {
  constexpr int kConstant = Formula::kConstant;
  const DataType wide = IsFloat(type) ? DataType::kFp64 : type;
  const auto cast = [&](int formula, DataType from, DataType to) {
    return from == to ? formula
                      : Add({{.function = {Op::kCast, from, to}}, {formula, kConstant, kConstant}});
  };
  int product = cast(factors[0], type, wide);
  for (const int factor : factors.subspan(1)) {
    product =
        Add({{.function = {Op::kMul, wide, wide}}, {cast(factor, type, wide), product, kConstant}});
  }
  return cast(product, wide, type);
}

int ColumnTrace::AddMax(std::span<const int> terms, DataType type) {
  int best = terms[0];
  for (const int term : terms.subspan(1))
    best = Add({{.function = {Op::kMax, type, type}}, {best, term, Formula::kConstant}});
  return best;
}

int ColumnTrace::AddArgMax(std::span<const int> terms, DataType type, bool last_wins) {
  constexpr int kConstant = Formula::kConstant;
  const int64_t width = std::ssize(terms);
  const int64_t first = last_wins ? width - 1 : 0;
  int best = terms[first];
  int place = kConstant;
  for (int64_t step = 1; step < width; ++step) {
    const int64_t i = last_wins ? first - step : step;
    const int replaces =
        Add({{.function = {Op::kReplacesMax, type, DataType::kBool}}, {terms[i], best, kConstant}});
    place = Add(
        {{.function = {Op::kWhere, DataType::kInt64, DataType::kInt64}, .constants = {0, i, first}},
         {replaces, kConstant, place}});
    best = Add({{.function = {Op::kMax, type, type}}, {best, terms[i], kConstant}});
  }
  return place;
}

// The row that a reader of the value sees. A model's output is in memory anyway, so it is loaded
// rather than computed twice.
const ColumnTrace::Row* ColumnTrace::Read(ValueId id) {
  if (made_[id] && !is_output_[id]) return &*made_[id];
  if (!loaded_[id]) {
    const TensorType& type = plan_.values[id].type;
    const auto width = static_cast<int32_t>(WidthOf(type));
    loaded_[id] = {.row_group = made_[id] ? made_[id]->row_group : id};
    for (int32_t column = 0; column < width; ++column) {
      loaded_[id]->columns.push_back(Add({{.kind = ColumnInstruction::Kind::kLoad,
                                           .function = {Op::kCopy, type.dtype, type.dtype},
                                           .which = id,
                                           .width = width,
                                           .column = column}}));
    }
  }
  return &*loaded_[id];
}

int ColumnTrace::Add(Formula formula) {
  for (const int operand : formula.operands) {
    if (operand != Formula::kConstant)
      formula.height = std::max(formula.height, formulas_[operand].height + 1);
  }
  formulas_.push_back(formula);
  return static_cast<int>(formulas_.size() - 1);
}

int ColumnTrace::RootOf(int row_group) {
  while (row_groups_[row_group] != row_group)
    row_group = row_groups_[row_group] = row_groups_[row_groups_[row_group]];
  return row_group;
}

}  // namespace fenc
