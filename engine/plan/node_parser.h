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
             const PlanBody& plan_body, TableStore& store, NanGuard& nans, ParsedGraph& graph)
      : ParseContext(parsed),
        info_(info),
        options_(options),
        plan_body_(plan_body),
        store_(store),
        nans_(nans),
        graph_(graph) {}

  // Gives the node's outputs.
  absl::StatusOr<Values> Parse(const Values& node_inputs);

  ValueId Emit(OperationPtr operation, const Values& operands) override;
  ValueId EmitLookup(ValueId input, const Literal& keys, const Literal& values,
                     const Literal& fallback, bool unknown_fails) override;
  ValueId EmitImageMap(Graph body, Stacking stacking) override;
  const ImageSettings& image_settings() const override { return graph_.plan.image_settings; }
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
  absl::StatusOr<Values> AddImageMap(Graph body, Stacking stacking);
  ValueId FirstOrKeepError(const absl::StatusOr<Values>& outputs);

  const OperatorInfo& info_;
  const TableOptions& options_;
  const PlanBody& plan_body_;
  TableStore& store_;
  NanGuard& nans_;
  ParsedGraph& graph_;
  absl::Status status_;
};

}  // namespace fenc
