// Adds one node of a model to a plan, as one or more operations. Those whose inputs are all known
// are run at once, so that later nodes see constants.
#pragma once

#include <absl/status/statusor.h>

#include "engine/ops/nan_guard.h"
#include "engine/plan/integer_keys.h"
#include "engine/plan/passes.h"
#include "engine/plan/table_store.h"

namespace fenc {

// What the parsers of one model's nodes share.
struct ParseState {
  ParseState(const TableOptions& table_options, const PlanBody& body_planner)
      : options(table_options),
        plan_body(body_planner),
        store(options.duplicates == TableOptions::Duplicates::kLast) {}

  const TableOptions& options;
  const PlanBody& plan_body;
  TableStore store;
  NanGuard nans;
  IntegerKeys integer_keys;
  ParsedGraph graph;
};

class NodeParser final : public ParseContext {
 public:
  NodeParser(const Node& parsed, const OperatorInfo& info, ParseState& state)
      : ParseContext(parsed), info_(info), state_(state), graph_(state.graph), nans_(state.nans) {}

  // Gives the node's outputs.
  absl::StatusOr<Values> Parse(const Values& node_inputs);

  // In place of that, for an operation that has been made already.
  absl::StatusOr<Values> Add(const OperationPtr& operation, Values operands);

  ValueId Emit(OperationPtr operation, const Values& operands) override;
  ValueId EmitLookup(ValueId input, const Literal& keys, const Literal& values,
                     const Literal& fallback, bool unknown_fails) override;
  ValueId EmitHash(ValueId input, HashFunction function) override;
  ValueId EmitImageMap(Graph body, Stacking stacking) override;
  const ImageSettings& image_settings() const override { return graph_.plan.image_settings; }
  ValueId Constant(const Literal& tensor) override { return graph_.plan.AddConstant(tensor); }
  Operand OperandOf(ValueId value) const override { return graph_.plan.OperandOf(value); }

 private:
  absl::Status CheckCounts() const;
  ValueId WithNanAsLowest(ValueId id);
  absl::StatusOr<Values> AddRoutine(const OperationPtr& operation, Values operands);
  // Puts the operation into the plan, but not under the NaN guard.
  absl::StatusOr<Values> Append(const OperationPtr& operation, const Values& operands,
                                std::vector<int> tables = {});
  absl::StatusOr<Values> AddLookup(ValueId input, const Literal& keys, const Literal& values,
                                   const Literal& fallback, bool unknown_fails);
  absl::StatusOr<Values> AddImageMap(Graph body, Stacking stacking);
  ValueId FirstOrKeepError(const absl::StatusOr<Values>& outputs);

  const OperatorInfo& info_;
  ParseState& state_;
  ParsedGraph& graph_;
  NanGuard& nans_;
  absl::Status status_;
};

}  // namespace fenc
