// Adds one node of a model to a plan, as one or more operations. Those whose inputs are all known
// are run at once, so that later nodes see constants.
#pragma once

#include <absl/status/statusor.h>

#include "engine/ops/nan_guard.h"
#include "engine/plan/passes.h"
#include "engine/plan/table_store.h"

namespace fenc {

class NodeParser final : public ParseContext {
 public:
  NodeParser(const Node& parsed, const OperatorInfo& info, const TableOptions& options,
             TableStore& store, NanGuard& nans, ParsedGraph& graph)
      : ParseContext(parsed),
        info_(info),
        options_(options),
        store_(store),
        nans_(nans),
        graph_(graph) {}

  // Gives the node's outputs.
  absl::StatusOr<Values> Parse(const Values& node_inputs);

  ValueId Emit(OperationPtr operation, const Values& operands) override;
  ValueId EmitLookup(ValueId input, const Literal& keys, const Literal& values,
                     const Literal& fallback, bool unknown_fails) override;
  ValueId Constant(const Literal& tensor) override { return graph_.plan.AddConstant(tensor); }
  Operand OperandOf(ValueId value) const override { return graph_.plan.OperandOf(value); }

 private:
  absl::Status CheckCounts() const;
  // Add puts the operation under the NaN guard, and Append into the plan.
  absl::StatusOr<Values> Add(const OperationPtr& operation, Values operands);
  absl::StatusOr<Values> Append(const OperationPtr& operation, const Values& operands,
                                std::vector<int> tables = {});
  absl::StatusOr<Values> AddLookup(ValueId input, const Literal& keys, const Literal& values,
                                   const Literal& fallback, bool unknown_fails);
  ValueId FirstOrKeepError(const absl::StatusOr<Values>& outputs);

  const OperatorInfo& info_;
  const TableOptions& options_;
  TableStore& store_;
  NanGuard& nans_;
  ParsedGraph& graph_;
  absl::Status status_;
};

}  // namespace fenc
