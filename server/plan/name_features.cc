// Exporters number their tables, which tells nobody whose keys have drifted. Inputs do.

#include <string>
#include <vector>

#include <absl/strings/str_cat.h>

#include "server/plan/column_trace.h"
#include "server/plan/passes.h"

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

}  // namespace

void NameFeatures(Plan& plan) {
  if (plan.tables.empty()) return;
  const ColumnTrace trace(plan);
  const std::vector<Origin> of_values = OriginsOfValues(plan);
  const std::vector<Origin> of_formulas = OriginsOfFormulas(plan, trace, of_values);
  for (const PlanNode& node : plan.nodes) {
    if (node.tables.empty()) continue;
    Origin origin;
    if (const std::vector<int>* columns = trace.ColumnsOf(node.outputs[0])) {
      for (const int column : *columns) origin.Include(of_formulas[column]);
    } else {
      origin = of_values[node.outputs[0]];
    }
    if (origin.input < 0) continue;
    std::string& feature = plan.tables[node.tables[0]].feature;
    feature = plan.inputs[origin.input].name;
    if (origin.column >= 0) absl::StrAppend(&feature, "[", origin.column, "]");
  }
}

}  // namespace fenc
