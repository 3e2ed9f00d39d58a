// Symbolic execution of a plan on one row: finds a formula for every column of each tensor that is
// computed row by row. For an input x of shape [N, 3]:
//
//   x                             [f0, f1, f2]      three loads
//   g = Gather(x, [2, 0], axis=1) [f2, f0]
//   l = Log(g)                    [f3, f4]          f3 = Log(f2), f4 = Log(f0)
//   Concat(l, g, axis=1)          [f3, f4, f2, f0]
//
// Operations that only move data are evaluated on a row of formula numbers, as Gather and Concat
// are here. So they need no rules of their own, and it does not matter how an exporter arranges
// them.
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
  int height = 0;  // The length of the longest chain of operands below it.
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
    int row_group = 0;  // Tensors of one group have the same number of rows.
  };

  std::optional<Row> Trace(const PlanNode& node);
  std::optional<Row> TraceMovement(const PlanNode& node, const Operands& inputs);
  std::optional<Row> TracePointwise(const PlanNode& node, const Operands& inputs,
                                    Function function);
  std::optional<Row> TraceLookup(const PlanNode& node, const LookupStep& step);
  Row TraceHash(const PlanNode& node, const HashFunction& function);
  std::optional<Row> TraceReduction(const PlanNode& node, const Reduction& reduction,
                                    const Operands& inputs);
  Formula Folded(const Formula& formula) const;
  int AddProduct(std::span<const int> factors, DataType type);
  int AddMax(std::span<const int> terms, DataType type);
  int AddArgMax(std::span<const int> terms, DataType type, bool last_wins);

  const Row* Read(ValueId id);
  int Add(Formula formula);
  int RootOf(int row_group);

  const Plan& plan_;
  std::vector<Formula> formulas_;
  std::vector<std::optional<Row>> made_;
  std::vector<std::optional<Row>> loaded_;
  std::vector<bool> is_output_;
  std::vector<int> row_groups_;  // A union-find forest, by value.
};

}  // namespace fenc
