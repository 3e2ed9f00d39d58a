#include "engine/hints/export_warnings.h"

#include <algorithm>
#include <set>

#include <absl/strings/str_cat.h>

#include "base/quote.h"
#include "engine/ops/primitives.h"

namespace fenc {
namespace {

// What a value's elements are, as long as they have only been moved or cast.
struct Source {
  void Include(const Source& other) {
    constexpr size_t kMaxInputs = 100;
    for (const int input : other.integer_inputs) {
      if (integer_inputs.size() < kMaxInputs) integer_inputs.insert(input);
    }
    was_fp32 |= other.was_fp32;
    if (!table) table = other.table;
  }

  std::set<int> integer_inputs;  // Those with more bits than FP32 keeps.
  bool was_fp32 = false;         // In an input.
  std::optional<int> table;      // One that gives a negative number for an unknown key.
};

std::string NameFeature(const PlanTable& table) {
  return table.feature.empty() ? table.label
                               : absl::StrCat(table.label, ", for feature ", Quote(table.feature));
}

class Warner {
 public:
  Warner(Plan& plan, const TableOptions& options)
      : plan_(plan), options_(options), sources_(plan.values.size()) {}

  void Run() {
    for (int i = 0; i < std::ssize(plan_.inputs); ++i) {
      const DataType type = plan_.TypeOf(plan_.inputs[i]).dtype;
      Source& source = sources_[plan_.inputs[i].value];
      if (IsInteger(type) && SizeOf(type) >= 4) source.integer_inputs = {i};
      source.was_fp32 = type == DataType::kFp32;
    }
    for (const PlanNode& node : plan_.nodes) {
      if (!node.runs_at_binding) Follow(node);
    }
  }

 private:
  void Follow(const PlanNode& node) {
    const Traits traits = node.operation->traits();
    if (traits.lookup != nullptr) return FollowLookup(node, traits.lookup->step());
    if (traits.gathers) WarnOfWrapping(node);
    const Operands inputs = plan_.OperandsOf(node.inputs);
    const Op op =
        traits.pointwise != nullptr ? traits.pointwise->FunctionFor(inputs)->op : Op::kAdd;
    if (!traits.only_moves && op != Op::kCast && op != Op::kWhere) return;
    Source source;
    for (size_t i = op == Op::kWhere ? 1 : 0; i < (traits.gathers ? 1 : inputs.size()); ++i) {
      if (inputs[i].present && !node.operation->IsParameter(i))
        source.Include(sources_[node.inputs[i]]);
    }
    const DataType type = plan_.values[node.outputs[0]].type.dtype;
    if (op == Op::kCast && type == DataType::kFp32) WarnOfRounding(node, source.integer_inputs);
    if (type == DataType::kBool) return;
    for (const ValueId id : node.outputs) sources_[id] = source;
  }

  void FollowLookup(const PlanNode& node, const LookupStep& step) {
    const PlanTable& table = plan_.tables[node.tables[0]];
    if (table.duplicates > 0) {
      const bool first = options_.duplicates == TableOptions::Duplicates::kFirst;
      Warn(NameFeature(table), ": ", table.duplicates, " duplicate key",
           table.duplicates == 1 ? "" : "s", "; the ", first ? "first" : "last", " of each wins",
           table.key_type == DataType::kFp32 ? ". Keys merge when they are rounded to FP32" : "");
    }
    if (table.has_wide_keys && sources_[node.inputs[0]].was_fp32) {
      Warn(NameFeature(table),
           ": it has keys past 2^24, but its input is FP32, which rounds such integers into their "
           "neighbours; export the model with an integer input");
    }
    const bool is_negative =
        step.value_type != DataType::kBytes &&
        Apply({Op::kLess, step.value_type, DataType::kBool}, step.default_value, 0) != 0;
    if (is_negative && !step.unknown_fails) sources_[node.outputs[0]].table = node.tables[0];
  }

  void WarnOfRounding(const PlanNode& cast, std::set<int>& inputs) {
    std::vector<std::string> names;
    for (const int input : std::exchange(inputs, {})) {
      if (rounded_.insert(input).second) names.push_back(plan_.inputs[input].name);
    }
    if (names.empty()) return;
    Warn(Label(cast), ": the integers of ", QuoteList(names),
         " pass through FP32, which rounds those past 2^24, such as IDs and times");
  }

  void WarnOfWrapping(const PlanNode& gather) {
    const std::optional<int> table = sources_[gather.inputs[1]].table;
    if (!table || !wrapping_.insert(*table).second) return;
    Warn(NameFeature(plan_.tables[*table]), ": an unknown key gives a negative index, with which ",
         Label(gather),
         " takes one of the last rows; give unknown keys a row of their own, or set unknown_keys");
  }

  template <typename... Parts>
  void Warn(const Parts&... parts) {
    plan_.warnings.push_back(absl::StrCat(parts...));
  }

  Plan& plan_;
  const TableOptions& options_;
  std::vector<Source> sources_;  // By value.
  std::set<int> rounded_;        // The inputs and the tables that have been warned of.
  std::set<int> wrapping_;
};

}  // namespace

void WarnOfLosses(Plan& plan, const TableOptions& options) { Warner(plan, options).Run(); }

}  // namespace fenc
