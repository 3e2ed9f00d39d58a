// Works out, for each tensor that is made row by row, a formula for every column of a row.
//
// It goes by what operations mean, not by how an exporter arranges them. Those that move data are
// simply run, on a row of formula numbers, so their meaning is not written a second time.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "engine/plan/plan.h"
#include "kernels/core/columns_step.h"

namespace fenc {

struct Formula {
  static constexpr int kConstant = -1;

  bool is_load() const { return instruction.kind == ColumnInstruction::Kind::kLoad; }

  ColumnInstruction instruction;  // With no registers yet. A load's `which` is a ValueId.
  std::array<int, 3> operands = {kConstant, kConstant, kConstant};  // Earlier formulas.
  int height = 0;
};

class ColumnTrace {
 public:
  explicit ColumnTrace(const Plan& plan);

  const std::vector<Formula>& formulas() const { return formulas_; }

  // A formula for each element of a row; null if the node that makes the value was not traced.
  const std::vector<int>* ColumnsOf(ValueId id) const {
    return made_[id] ? &made_[id]->columns : nullptr;
  }

  // Whether traced readers load the value from memory instead of computing it again.
  bool IsLoaded(ValueId id) const { return loaded_[id].has_value(); }

 private:
  struct Row {
    std::vector<int> columns;
    int family = 0;  // Tensors of one family have the same number of rows.
  };

  std::optional<Row> Trace(const PlanNode& node);
  std::optional<Row> TraceMovement(const PlanNode& node, const Operands& inputs);
  std::optional<Row> TracePointwise(const PlanNode& node, const Operands& inputs,
                                    Function function);
  std::optional<Row> TraceLookup(const PlanNode& node, const LookupStep& step);
  std::optional<Row> TraceArgMax(const PlanNode& node, bool last_wins);

  const Row* Read(ValueId id);
  int Add(Formula formula);
  int FamilyOf(int family);

  const Plan& plan_;
  std::vector<Formula> formulas_;
  std::vector<std::optional<Row>> made_;
  std::vector<std::optional<Row>> loaded_;
  std::vector<bool> is_output_;
  std::vector<int> families_;  // A union-find forest, by value.
};

}  // namespace fenc
