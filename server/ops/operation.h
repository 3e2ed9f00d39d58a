// An operator with its attributes resolved: it infers types and lowers itself to a step.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "kernels/core/step.h"
#include "server/graph/tensor.h"

namespace fenc {

class Operation;
using OperationPtr = std::shared_ptr<const Operation>;
using Types = std::vector<TensorType>;

// Immutable, so that any number of requests can bind it at once.
class Operation {
 public:
  virtual ~Operation() = default;

  // The kind of step, as `--check` prints it.
  virtual const char* kind() const = 0;

  // Checks the inputs and gives the outputs. It runs at load, when sizes may be kFreeDim, and again
  // with each request's sizes.
  virtual absl::StatusOr<Types> Infer(const Types& inputs) const = 0;

  // Whether the output is the first input's bytes, so that nothing has to run.
  virtual bool IsView(const Types& /*inputs*/) const { return false; }

  // The types are a request's and have passed Infer, and the output is neither a view nor empty.
  virtual Step Lower(const Types& inputs, const Types& outputs) const = 0;

  // For an operator that the registry lists as Layout::kImage: the same on channels-last data.
  virtual OperationPtr ToChannelsLast() const { return nullptr; }
};

}  // namespace fenc
