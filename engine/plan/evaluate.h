// Runs an operation on data that is known early, with the same CPU steps that serve requests.
#pragma once

#include <optional>
#include <vector>

#include <absl/status/statusor.h>

#include "engine/ops/operation.h"
#include "kernels/table/table.h"

namespace fenc {

// A small model or request must not make the planner compute something huge. Rearranging large
// weights is no such thing.
bool IsSmallEnough(const TensorType& output, const Operands& inputs);

// The positions of the operands that a step reads.
std::vector<int> InputsOf(const Operation& operation, const Operands& inputs,
                          const LoweredStep& step);

// Gives the outputs' data. The operation must have no table.
absl::StatusOr<std::vector<HostBuffer>> Evaluate(const Operation& operation, const Operands& inputs,
                                                 const Types& outputs);

// The values of constant keys; or nothing if a key is unknown, which is for a request to report.
absl::StatusOr<std::optional<Literal>> EvaluateLookup(LookupStep step, const Table& table,
                                                      const Operand& keys);

// What is known at load of a short list of sizes, with kFreeDim for the rest.
std::optional<HostBuffer> EvaluatePartly(const Operation& operation, Operands inputs,
                                         const TensorType& output);

// For a failed GatherStep.
absl::Status FaultOf(const Step& step, const StepStatus& status);

// For a message, with every digit needed to tell it from its neighbours.
std::string FormatKey(DataType type, Word word);

}  // namespace fenc
