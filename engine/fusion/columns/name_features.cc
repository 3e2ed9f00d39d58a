// Ties each table to the feature that it is the vocabulary of. Exporters only number their tables,
// but metrics and the `unknown_keys` setting need names that users know: those of the inputs.

#include <numeric>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <absl/strings/str_cat.h>

#include "base/quote.h"
#include "base/status.h"
#include "engine/fusion/columns/column_trace.h"
#include "engine/ops/primitives.h"
#include "engine/plan/passes.h"

namespace fenc {
namespace {

// The input that something is computed from, and the column of it.
struct Origin {
  static constexpr int kNone = -1;
  static constexpr int kSeveral = -2;

  void Include(const Origin& other) {
    if (other.input == kNone) return;
    if (input == kNone) *this = other;
    if (input != other.input) input = kSeveral;
    if (column != other.column) column = kSeveral;
  }

  int input = kNone;
  int column = kSeveral;
};

std::vector<Origin> OriginsOfValues(const Plan& plan) {
  std::vector<Origin> origins(plan.values.size());
  for (int i = 0; i < std::ssize(plan.inputs); ++i) origins[plan.inputs[i].value].input = i;
  for (const PlanNode& node : plan.nodes) {
    Origin origin;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] != kNoValue && !node.operation->IsParameter(i))
        origin.Include(origins[node.inputs[i]]);
    }
    for (const ValueId id : node.outputs) origins[id] = origin;
  }
  return origins;
}

std::vector<Origin> OriginsOfFormulas(const Plan& plan, const ColumnTrace& trace,
                                      const std::vector<Origin>& of_values) {
  std::vector<Origin> origins;
  for (const Formula& formula : trace.formulas()) {
    Origin origin;
    if (formula.is_load()) {
      const ColumnInstruction& load = formula.instruction;
      origin = of_values[load.which];
      const bool is_input = origin.input >= 0 && plan.inputs[origin.input].value == load.which;
      if (is_input && load.width > 1) origin.column = load.column;
    }
    for (const int operand : formula.operands) {
      if (operand != Formula::kConstant) origin.Include(origins[operand]);
    }
    origins.push_back(origin);
  }
  return origins;
}

// Where each table's keys come from.
std::vector<Origin> OriginsOfTables(const Plan& plan) {
  const ColumnTrace trace(plan);
  const std::vector<Origin> of_values = OriginsOfValues(plan);
  const std::vector<Origin> of_formulas = OriginsOfFormulas(plan, trace, of_values);
  std::vector<Origin> origins(plan.tables.size());
  for (const PlanNode& node : plan.nodes) {
    if (node.tables.empty()) continue;
    Origin& origin = origins[node.tables[0]];
    if (const std::vector<int>* columns = trace.ColumnsOf(node.outputs[0])) {
      for (const int column : *columns) origin.Include(of_formulas[column]);
    } else {
      origin = of_values[node.outputs[0]];
    }
  }
  return origins;
}

const LookupStep& StepOf(const PlanNode& lookup) {
  return lookup.operation->traits().lookup->step();
}

// An imputer's table lists the keys to replace, and a key that it lacks passes through unchanged:
//
//   Where(Cast<bool>(LabelEncoder<keys = [""], values = [1], default = 0>(x)), "Oslo", x)
//
// To find that however it is spelled, this works out what each table's default turns into, until it
// decides a Where. A table that renames some keys and keeps the rest looks much the same, but it
// supplies the replacements itself. It is a vocabulary, unless it lists a missing value's marker.
void MarkImputers(Plan& plan) {
  struct OnMiss {
    int table = 0;
    ValueId keys = kNoValue;
    Word word = 0;
  };
  std::vector<std::optional<OnMiss>> on_miss(plan.values.size());
  std::vector<ValueId> owners(plan.values.size());  // A value itself, unless it is a view.
  std::iota(owners.begin(), owners.end(), 0);
  std::vector<bool> from_table(plan.values.size());
  for (const PlanNode& node : plan.nodes) {
    const Operands inputs = plan.OperandsOf(node.inputs);
    const ValueId output = node.outputs[0];
    bool reads_table = !node.tables.empty();
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] != kNoValue && !node.operation->IsParameter(i))
        reads_table |= from_table[node.inputs[i]];
    }
    for (const ValueId id : node.outputs) from_table[id] = reads_table;
    if (!node.tables.empty()) {
      on_miss[output] = {node.tables[0], owners[node.inputs[0]], StepOf(node).default_value};
    } else if (node.operation->IsView(inputs)) {
      owners[output] = owners[node.inputs[0]];
      on_miss[output] = on_miss[node.inputs[0]];
    }
    const auto* pointwise = node.operation->traits().pointwise;
    if (pointwise == nullptr) continue;
    const Function function = *pointwise->FunctionFor(inputs);
    const std::optional<OnMiss>& first = on_miss[node.inputs[0]];
    if (function.op == Op::kWhere) {
      if (!first) continue;
      const ValueId for_misses = node.inputs[first->word != 0 ? 1 : 2];
      const ValueId for_hits = node.inputs[first->word != 0 ? 2 : 1];
      PlanTable& table = plan.tables[first->table];
      if (owners[for_misses] == first->keys && (table.marker || !from_table[for_hits]))
        table.is_vocabulary = false;
      continue;
    }
    // Of one or two operands, one must come from the table and any other be a single constant.
    const size_t mine = first ? 0 : inputs.size() - 1;
    std::optional<OnMiss> result = on_miss[node.inputs[mine]];
    if (!result) continue;
    Word words[2] = {result->word, result->word};
    if (inputs.size() == 2) {
      const Operand& other = inputs[1 - mine];
      if (!other.data || Product(other.shape) != 1) continue;
      words[1 - mine] = other.Integers()[0];
    }
    result->word = Narrow(function.result, Apply(function, words[0], words[1]));
    on_miss[output] = result;
  }
}

// Fails if `unknown_keys` names anything outside `known`: the features that have a vocabulary, and
// their inputs.
absl::Status CheckNamesAreKnown(const Plan& plan, const TableOptions& options,
                                const std::set<std::string>& known) {
  for (const auto& [name, fails] : options.unknown_fails_for) {
    if (known.contains(name)) continue;
    std::vector<std::string> features;
    std::set<std::string> listed = {""};
    for (const PlanTable& table : plan.tables) {
      if (table.is_vocabulary && listed.insert(table.feature).second)
        features.push_back(table.feature);
    }
    return Invalid(
        "unknown_keys in fenc.yaml names ", Quote(name),
        ", which has no vocabulary; the features that have one are: ", QuoteList(features));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status NameFeatures(Plan& plan, const TableOptions& options) {
  if (plan.tables.empty()) return CheckNamesAreKnown(plan, options, {});
  MarkImputers(plan);
  const std::vector<Origin> origins = OriginsOfTables(plan);
  std::set<std::string> known;
  for (PlanNode& node : plan.nodes) {
    if (node.tables.empty()) continue;
    PlanTable& table = plan.tables[node.tables[0]];
    const Origin& origin = origins[node.tables[0]];
    std::vector<std::string> names;  // The input's, and then the column's, which overrides it.
    if (origin.input >= 0) {
      names.push_back(plan.inputs[origin.input].name);
      if (origin.column >= 0) names.push_back(absl::StrCat(names[0], "[", origin.column, "]"));
      table.feature = names.back();
    }
    if (!table.is_vocabulary) continue;
    bool fails = options.unknown_fails;
    for (const std::string& name : names) {
      known.insert(name);
      const auto found = options.unknown_fails_for.find(name);
      if (found != options.unknown_fails_for.end()) fails = found->second;
    }
    LookupStep step = StepOf(node);
    step.unknown_fails |= fails;  // A OneHotEncoder with zeros=0 fails whatever the settings say.
    table.unknown_fails = step.unknown_fails;
    node.operation = std::make_shared<Lookup>(step);
  }
  return CheckNamesAreKnown(plan, options, known);
}

}  // namespace fenc
