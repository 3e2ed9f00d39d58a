// An operator with its attributes resolved: it infers types and lowers itself to steps.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <absl/status/statusor.h>

#include "kernels/core/step.h"
#include "server/graph/tensor.h"

namespace fenc {

struct Operand : TensorType {
  // For a parameter, whose data is known by the time its operation is asked anything.
  std::vector<int64_t> Integers() const { return Tensor{*this, *data}.Words(); }

  bool present = true;             // An optional input may be left out.
  std::optional<HostBuffer> data;  // Known for constants, and for a request's parameters.
};

struct LoweredStep {
  Step step;
  std::optional<int> only_input;  // By default a step reads every operand that is no parameter.
};

class Operation;
using OperationPtr = std::shared_ptr<const Operation>;
using Operands = std::vector<Operand>;
using Types = std::vector<TensorType>;
using Lowering = std::vector<LoweredStep>;

// Immutable, so that any number of requests can bind it at once.
class Operation {
 public:
  virtual ~Operation() = default;

  // The kind of step, as `--check` prints it.
  virtual const char* kind() const { return "map"; }

  // A parameter is a small operand whose values, not just its shape, decide the output's shape.
  virtual bool IsParameter(size_t /*operand*/) const { return false; }

  // Checks the inputs and gives the outputs. It runs at load, when sizes may be kFreeDim, and again
  // with each request's sizes. Every rank and every parameter is known.
  virtual absl::StatusOr<Types> Infer(const Operands& inputs) const = 0;

  // Stands in for Infer at load when a rank or a parameter is not known yet.
  virtual absl::StatusOr<Types> InferLoosely(const Operands& inputs) const {
    return Types{{.dtype = inputs[0].dtype, .any_rank = true}};
  }

  // Whether the output is the first input's bytes, so that nothing has to run.
  virtual bool IsView(const Operands& /*inputs*/) const { return false; }

  // Whether it only moves elements, and only within each row of the first axis.
  virtual bool MovesWithinRows(const Operands& /*inputs*/) const { return false; }

  // Whether operand 1 holds positions in operand 0, and so can fail a request.
  virtual bool Gathers() const { return false; }

  // The types are a request's and have passed Infer, and the output is neither a view nor empty.
  virtual Lowering Lower(const Operands& /*inputs*/, const Types& /*outputs*/) const { return {}; }

  // For an operation that reads no data, only its input's shape: the output's elements.
  virtual std::optional<Shape> FromShape(const Operands& /*inputs*/) const { return std::nullopt; }

  // For an operator that the registry lists as Layout::kImage: the same on channels-last data.
  virtual OperationPtr ToChannelsLast() const { return nullptr; }
};

// Turns an axis that may count from the end into one that does not.
absl::StatusOr<int> ResolveAxis(int64_t axis, int rank);
// One flag for each axis: whether it is listed.
absl::StatusOr<std::vector<bool>> ResolveAxes(const std::vector<int64_t>& axes, int rank);

// The distance in elements between neighbours along each axis of a dense tensor.
Shape DenseStrides(const Shape& shape);
// kFreeDim if any size is.
int64_t FreeProduct(std::span<const int64_t> sizes);
// A type of the same width that moves elements bit for bit.
DType BitsOf(DType type);

}  // namespace fenc
