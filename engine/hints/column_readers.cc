#include "engine/hints/column_readers.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <string_view>
#include <utility>

#include "engine/ops/lists.h"
#include "engine/ops/movement.h"
#include "engine/ops/primitives.h"
#include "engine/plan/evaluate.h"

namespace fenc {
namespace {

constexpr int64_t kMaxColumns = 1 << 14;
// The tracer visits at most kBaseBudget cells, plus kBudgetPerNode for each node. That keeps the
// time to load a model linear in its size.
constexpr int64_t kBaseBudget = 1 << 20;
constexpr int64_t kBudgetPerNode = 16;

// The number of elements in a row; 0 if that is free or over kMaxColumns.
int64_t WidthOf(const TensorType& type) {
  if (type.rank() < 1) return 0;
  const int64_t width = FreeProduct(std::span(type.shape).subspan(1));
  return width >= 1 && width <= kMaxColumns ? width : 0;
}

TensorType OneRowOf(const TensorType& type) {
  TensorType row{DataType::kInt64, type.shape};
  row.shape[0] = 1;
  return row;
}

void KeepWithin(DataType type, ColumnReaders& column) {
  WithStoredType(type, [&]<typename T>(T) {
    if constexpr (std::is_integral_v<T>) {
      using Limits = std::numeric_limits<T>;
      column.lowest = std::max<int64_t>(column.lowest, Limits::min());
      if (std::cmp_less(Limits::max(), column.highest))
        column.highest = static_cast<int64_t>(Limits::max());
    }
  });
}

// Numbers the inputs' columns, and runs each operation that moves data on a row of those numbers.
// A Gather of column 2 then gives the row [2], and the table behind it is a reader of column 2.
class Tracer {
 public:
  explicit Tracer(const Plan& plan)
      : plan_(plan),
        cells_(plan.values.size()),
        tests_(plan.values.size()),
        budget_(kBaseBudget + kBudgetPerNode * std::ssize(plan.nodes)) {}

  InputReaders Run() {
    std::vector<size_t> ends;
    for (const Port& input : plan_.inputs) {
      AddInput(input.value);
      ends.push_back(columns_.size());
    }
    for (const PlanNode& node : plan_.nodes) Follow(node);
    for (const Port& output : plan_.outputs) UseAsNumber(output.value);

    InputReaders inputs(ends.size());
    for (size_t input = 0, column = 0; input < ends.size(); ++input) {
      for (; column < ends[input]; ++column) {
        std::optional<ColumnReaders>& readers = inputs[input].emplace_back();
        if (budget_ >= 0) readers = std::move(columns_[column]);
      }
    }
    return inputs;
  }

 private:
  // A cell is twice its column's number, plus one once an imputer has replaced its missing values.
  static constexpr int64_t kImputed = 1;
  static constexpr int64_t kComputed = -1;  // From no column.

  // The inputs' cells that a value holds unchanged.
  struct Cells {
    Literal list;
    bool in_order = false;  // The list is the value's row. If not, each cell may be anywhere.
  };

  // An imputer's comparison of `subject` with the marker of a missing value.
  struct Test {
    ValueId subject = kNoValue;
    KeyValue marker;
  };

  const TensorType& TypeOf(ValueId id) const { return plan_.values[id].type; }
  bool HasCells(ValueId id) const { return id != kNoValue && cells_[id].has_value(); }

  void AddInput(ValueId id) {
    const TensorType& type = TypeOf(id);
    if (type.dtype != DataType::kBytes && !IsInteger(type.dtype)) return;
    const bool in_order = WidthOf(type) > 0 && std::ssize(columns_) < kBaseBudget / 8;
    std::vector<int64_t> cells(in_order ? WidthOf(type) : 1);
    for (int64_t& cell : cells) {
      cell = 2 * std::ssize(columns_);
      ColumnReaders& column = columns_.emplace_back();
      if (IsInteger(type.dtype)) KeepWithin(type.dtype, column);
    }
    cells_[id] = {Literal::List(std::move(cells)), in_order};
  }

  // The value's cells, charged to the budget. Empty once the budget is spent.
  std::span<const int64_t> Read(ValueId id) {
    if (!HasCells(id)) return {};
    budget_ -= cells_[id]->list.size();
    return budget_ < 0 ? std::span<const int64_t>() : cells_[id]->list.values<int64_t>();
  }

  // Visits the columns whose missing values reach `id`.
  template <typename Visit>
  void ForColumns(ValueId id, const Visit& visit) {
    for (const int64_t cell : Read(id)) {
      if (cell != kComputed && (cell & kImputed) == 0) visit(columns_[cell / 2]);
    }
  }

  void UseAsNumber(ValueId id) {
    if (!HasCells(id) || TypeOf(id).dtype == DataType::kBytes) return;
    ForColumns(id, [](ColumnReaders& column) { column.used_as_number = true; });
  }

  void Follow(const PlanNode& node) {
    const auto matters = [&](ValueId id) { return HasCells(id) || (id != kNoValue && tests_[id]); };
    if (budget_ < 0 || std::ranges::none_of(node.inputs, matters)) return;
    const Operands inputs = plan_.OperandsOf(node.inputs);
    const Operation* operation = node.operation.get();
    // To a hash, as to a table, an integer is only a name.
    const ListOperation* list = operation->traits().list;
    if (operation->traits().shape_reader != nullptr || operation->traits().hash != nullptr ||
        (list != nullptr && !list->reads_items()))
      return;
    if (const auto* lookup = operation->traits().lookup) return FollowLookup(node, lookup->step());
    const auto* pointwise = operation->traits().pointwise;
    // On its way to a Where, a test's result may be cast, negated or reshaped.
    const bool passes_test = pointwise != nullptr ? inputs.size() <= 2 : operation->IsView(inputs);
    for (const ValueId id : node.inputs) {
      if (passes_test && id != kNoValue && tests_[id]) tests_[node.outputs[0]] = tests_[id];
    }
    if (pointwise != nullptr) {
      const absl::StatusOr<Function> function = pointwise->FunctionFor(inputs);
      if (function.ok() && FollowPointwise(node, *function)) return;
    }
    // No operator but a lookup or a routine makes new text.
    if (operation->traits().only_moves || operation->traits().transpose != nullptr ||
        (TypeOf(node.outputs[0]).dtype == DataType::kBytes &&
         operation->traits().routine == nullptr))
      return FollowMovement(node, inputs);
    for (const ValueId id : node.inputs) UseAsNumber(id);
  }

  void FollowLookup(const PlanNode& node, const LookupStep& step) {
    const TableReader reader{node.tables[0], step.unknown_fails,
                             node.info->op_type == std::string_view("OneHotEncoder")};
    ForColumns(node.inputs[0], [&](ColumnReaders& column) { column.tables.push_back(reader); });
    for (const int64_t cell : Read(node.inputs[0])) {
      if (cell != kComputed && (cell & kImputed) != 0)
        columns_[cell / 2].tables_after_imputer.push_back(reader.table);
    }
    const PlanTable& table = plan_.tables[reader.table];
    if (!table.is_vocabulary && table.marker && HasCells(node.inputs[0]))
      tests_[node.outputs[0]] = {node.inputs[0], *table.marker};
  }

  // Follows a Cast, an Equal or a Where. Returns false if the node uses its inputs as numbers.
  bool FollowPointwise(const PlanNode& node, Function function) {
    const Values& inputs = node.inputs;
    const ValueId output = node.outputs[0];
    if (function.op == Op::kCast) {
      if (!IsInteger(function.operand) || !IsLookupType(function.result)) return false;
      if (IsInteger(function.result))
        ForColumns(inputs[0], [&](ColumnReaders& column) { KeepWithin(function.result, column); });
      cells_[output] = cells_[inputs[0]];
      return true;
    }
    if (function.op == Op::kEqual) {
      const int subject = HasCells(inputs[0]) ? 0 : 1;
      const Value& other = plan_.values[inputs[1 - subject]];
      const auto key = other.constant ? OnlyElementOf({other.type, *other.constant}) : std::nullopt;
      if (!key) return false;
      ForColumns(inputs[subject],
                 [&](ColumnReaders& column) { column.compared_with.push_back(*key); });
      // Any other comparison may just be there to rename a key.
      const bool imputer = node.info->op_type == std::string_view("Imputer") || SpellsMissing(*key);
      if (imputer && HasCells(inputs[subject])) tests_[output] = {inputs[subject], *key};
      return true;
    }
    if (function.op != Op::kWhere) return false;
    const std::optional<Test>& test = tests_[inputs[0]];
    const ValueId kept = HasCells(inputs[1]) ? inputs[1] : inputs[2];
    if (test && HasCells(inputs[1]) != HasCells(inputs[2]) &&
        cells_[kept]->list.data.data() == cells_[test->subject]->list.data.data()) {
      Impute(kept, test->marker, output);
    } else {
      Mix({inputs[1], inputs[2]}, output);
    }
    return true;
  }

  void Impute(ValueId input, const KeyValue& key, ValueId output) {
    ForColumns(input, [&](ColumnReaders& column) { column.imputed.push_back(key); });
    const std::span<const int64_t> before = Read(input);
    std::vector<int64_t> after(before.begin(), before.end());
    for (int64_t& cell : after) cell |= kImputed;
    cells_[output] = {Literal::List(std::move(after)),
                      cells_[input]->in_order && TypeOf(input) == TypeOf(output)};
  }

  void FollowMovement(const PlanNode& node, const Operands& inputs) {
    Values moved;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const bool steers =
          node.operation->IsParameter(i) || (node.operation->traits().gathers && i == 1);
      if (steers) UseAsNumber(node.inputs[i]);
      if (!steers && inputs[i].present) moved.push_back(node.inputs[i]);
    }
    if (node.outputs.size() == 1) cells_[node.outputs[0]] = MoveRow(node, inputs);
    for (const ValueId id : node.outputs) {
      if (!cells_[id]) Mix(moved, id);
    }
  }

  // The output's cells in row order, or nothing if their positions cannot be worked out.
  std::optional<Cells> MoveRow(const PlanNode& node, const Operands& inputs) {
    const Operation& operation = *node.operation;
    const TensorType& output = TypeOf(node.outputs[0]);
    if (WidthOf(output) == 0) return std::nullopt;
    Operands rows = inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i].present) continue;
      if (operation.IsParameter(i) || (operation.traits().gathers && i == 1)) {
        if (!inputs[i].data) return std::nullopt;
        continue;
      }
      const std::optional<Cells>& cells = cells_[node.inputs[i]];
      const int64_t width = WidthOf(inputs[i]);
      if (width == 0 || (cells && !cells->in_order)) return std::nullopt;
      if (!cells) budget_ -= width;
      if (budget_ < 0) return std::nullopt;
      const Literal row = cells ? cells->list : Literal::List(std::vector(width, kComputed));
      rows[i] = {OneRowOf(inputs[i]), true, row.data};
    }
    if (operation.IsView(inputs))
      return WidthOf(inputs[0]) == WidthOf(output) ? cells_[node.inputs[0]] : std::nullopt;
    if (!MovesWithinRows(operation, inputs)) return std::nullopt;
    budget_ -= WidthOf(output);
    const auto row = Evaluate(operation, rows, {OneRowOf(output)});
    if (!row.ok()) return std::nullopt;
    return Cells{{{DataType::kInt64, {WidthOf(output)}}, row->front()}, /*in_order=*/true};
  }

  // Any cell of the inputs may be anywhere in the output.
  void Mix(const Values& inputs, ValueId output) {
    std::vector<int64_t> cells;
    for (const ValueId id : inputs) std::ranges::copy(Read(id), std::back_inserter(cells));
    std::ranges::sort(cells);
    cells.erase(std::ranges::unique(cells).begin(), cells.end());
    if (!cells.empty()) cells_[output] = Cells{Literal::List(std::move(cells))};
  }

  const Plan& plan_;
  std::vector<ColumnReaders> columns_;
  std::vector<std::optional<Cells>> cells_;  // By value.
  std::vector<std::optional<Test>> tests_;   // Likewise.
  int64_t budget_;
};

}  // namespace

InputReaders FindColumnReaders(const Plan& plan) { return Tracer(plan).Run(); }

}  // namespace fenc
