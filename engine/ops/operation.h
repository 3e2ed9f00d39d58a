// An operator with its attributes resolved: it infers types and lowers itself to steps.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <absl/status/statusor.h>

#include "engine/graph/literal.h"
#include "kernels/core/step.h"

namespace fenc {

struct ImageFacts;

// While batching is being proved safe: an element of a list of sizes that is not known, but does
// not depend on the number of rows. -1 would mean something to Reshape.
inline constexpr int64_t kUnknownSize = INT64_MIN;

struct Operand : TensorType {
  // For a parameter, whose data is known by the time its operation is asked anything.
  std::vector<int64_t> Integers() const { return Literal{*this, *data}.Words(); }
  std::vector<double> Reals() const;
  // From `data`, or else `partial_data`. Empty if it has neither.
  std::vector<int64_t> KnownIntegers() const;

  bool present = true;             // An optional input may be left out.
  std::optional<HostBuffer> data;  // Known for constants, and for a request's parameters.
  // At load, for a list made from shapes and constants: its elements, or kFreeDim for each unknown.
  std::optional<HostBuffer> partial_data;
  // While batching is being proved safe: its first axis is the request's rows or, if it is a list
  // of sizes, its first element is their number.
  bool has_rows = false;
  const ImageFacts* images = nullptr;  // For image files, once a call has brought them.
};

struct LoweredStep {
  Step step;
  // By default a step reads every operand that is no parameter, and writes the first output.
  std::optional<std::vector<int>> inputs;
  std::optional<int> written_operand;
  HostBuffer coefficients;
  int64_t workspace_bytes = 0;  // Only the GPU's kernels use one.
  int output = 0;               // The step is left out if this output is empty.
};

// An operation's place in a chain that image fusion makes one step of.
struct Link {
  enum Role : uint8_t { kNone, kMoves, kArithmetic, kFilters, kEnds };

  bool filters() const { return role == kFilters || role == kEnds; }

  Role role = kNone;
  int operand = 0;  // The image. All the others are constants or parameters.
};

class Bag;
class FilterBuilder;
class Hash;
class ImageMap;
class ListOperation;
class Lookup;
class Operation;
class Pointwise;
class Reduction;
class ResampleBuilder;
class Routine;
class TextCast;
class Transpose;
using OperationPtr = std::shared_ptr<const Operation>;
using Operands = std::vector<Operand>;
using Types = std::vector<TensorType>;
using Lowering = std::vector<LoweredStep>;

// The five interfaces below are optional. An operation that has one says so in its Traits.

// It can be a link in a chain that image fusion makes one step of.
class Composable {
 public:
  // Asked at load, when every rank is known but perhaps no parameter.
  virtual Link LinkOf(const Operands& inputs) const = 0;
  // Adds the operation to a step, for a request's sizes. Returns false if that step cannot take it.
  virtual bool Compose(FilterBuilder& builder, const Operands& inputs,
                       const TensorType& output) const = 0;
  // The same for the step that resizes UINT8 images, which is tried first, and for a whole chain.
  virtual bool Reframe(ResampleBuilder& /*builder*/, const Operands& /*inputs*/,
                       const TensorType& /*output*/) const {
    return false;
  }

 protected:
  ~Composable() = default;
};

// Column fusion can trace it, for the inputs with which it only moves elements within each row.
class RowMover {
 public:
  virtual bool MovesWithinRows(const Operands& inputs) const = 0;

 protected:
  ~RowMover() = default;
};

// It reads no data, only its input's shape.
class ShapeReader {
 public:
  // The output's elements.
  virtual Shape FromShape(const Operands& inputs) const = 0;

 protected:
  ~ShapeReader() = default;
};

// The layout pass can give it transposed operands.
class Permutable {
 public:
  // The same operation for such operands, or null if there is none for this permutation.
  virtual OperationPtr Permuted(std::span<const int64_t> permutation) const = 0;

 protected:
  ~Permutable() = default;
};

// cuDNN may run it faster.
class CudnnCapable {
 public:
  // The same operation run by cuDNN, or null if that is no better for these inputs.
  virtual OperationPtr ThroughCudnn(const Operands& inputs) const = 0;

 protected:
  ~CudnnCapable() = default;
};

// What the passes may know of an operation, whatever its inputs.
struct Traits {
  const char* kind = "map";       // As `--check` prints it.
  const char* library = nullptr;  // The outside library that runs it, if any.
  bool channels_last = false;
  bool only_moves = false;             // Every element of the output is one of an input's.
  bool gathers = false;                // Operand 1 holds positions in operand 0.
  bool gathers_on_first_axis = false;  // And on no other.
  bool may_fail = false;  // A request, for a position or an offset that is out of range.
  bool reads_text_on_gpu = false;
  // The last bit of an input may change the result outright, as in a comparison.
  bool needs_exact_inputs = false;

  // Each is the operation itself, or null.
  const Composable* composable = nullptr;
  const RowMover* row_mover = nullptr;
  const ShapeReader* shape_reader = nullptr;
  const Permutable* permutable = nullptr;
  const CudnnCapable* cudnn_capable = nullptr;
  const Routine* routine = nullptr;

  // Likewise for the primitives whose meaning the passes follow.
  const Pointwise* pointwise = nullptr;
  const Lookup* lookup = nullptr;
  const Reduction* reduction = nullptr;
  const Transpose* transpose = nullptr;
  const ImageMap* image_map = nullptr;
  const TextCast* text_cast = nullptr;
  const Hash* hash = nullptr;
  const ListOperation* list = nullptr;
  const Bag* bag = nullptr;
};

// Immutable, so that any number of requests can bind it at once. One that has several outputs is
// never a view, fused or permuted, and so has none of the optional interfaces.
class Operation {
 public:
  virtual ~Operation() = default;

  virtual Traits traits() const { return {}; }

  // A parameter is a small operand whose values, not just its shape, decide the output's shape.
  virtual bool IsParameter(size_t /*operand*/) const { return false; }

  // Checks the inputs and gives the outputs. It runs at load, when sizes may be kFreeDim, and again
  // with each request's sizes. Every rank and every parameter is known.
  virtual absl::StatusOr<Types> Infer(const Operands& inputs) const = 0;

  // Stands in for Infer at load when a rank or a parameter is not known yet. An operation with
  // several outputs must override it.
  virtual absl::StatusOr<Types> InferLoosely(const Operands& inputs) const {
    return Types{{.dtype = inputs[0].dtype, .any_rank = true}};
  }

  // Whether the output is the first input's bytes, so that nothing has to run.
  virtual bool IsView(const Operands& /*inputs*/) const { return false; }

  // Whether each row of the output depends only on the same row of the operands that have rows, and
  // not on its position. Every parameter is known, and the output has as many rows as they do.
  virtual bool KeepsRows(const Operands& /*inputs*/) const { return false; }

  // Stands in for KeepsRows when some parameter is known only in part, or not at all.
  virtual bool KeepsRowsLoosely(const Operands& /*inputs*/) const { return false; }

  // The types are a request's and have passed Infer, the output is no view, and not every
  // output is empty.
  virtual Lowering Lower(const Operands& inputs, const Types& outputs) const = 0;
};

// These two are false, or nothing, for an operation that lacks the interface.
inline bool MovesWithinRows(const Operation& operation, const Operands& inputs) {
  const RowMover* mover = operation.traits().row_mover;
  return mover != nullptr && mover->MovesWithinRows(inputs);
}

inline Link LinkOf(const Operation& operation, const Operands& inputs) {
  const Composable* composable = operation.traits().composable;
  return composable != nullptr ? composable->LinkOf(inputs) : Link{};
}

// Turns an axis that may count from the end into one that does not.
absl::StatusOr<int> ResolveAxis(int64_t axis, int rank);
// One flag for each axis: whether it is listed.
absl::StatusOr<std::vector<bool>> ResolveAxes(const std::vector<int64_t>& axes, int rank);

// Where an axis, which must be in range, lies after a transposition.
int AxisAfter(std::span<const int64_t> permutation, int64_t axis);
// The listed axes in their order, or else all of them.
absl::StatusOr<std::vector<int>> ListAxes(const std::optional<std::vector<int64_t>>& axes,
                                          int rank);

bool OnlyFirstHasRows(const Operands& inputs);

// Whether two sizes differ, as far as is known yet.
inline bool Differ(int64_t a, int64_t b) { return a != b && a != kFreeDim && b != kFreeDim; }

inline Types KeepingOnlyRank(const TensorType& type) {
  return {{type.dtype, Shape(type.rank(), kFreeDim), type.any_rank}};
}

// For sizes that come with the request: the length of their list is the rank.
inline TensorType OfListedSizes(DataType dtype, const TensorType& sizes) {
  const int64_t rank = sizes.rank() == 1 ? sizes.shape[0] : kFreeDim;
  if (rank == kFreeDim || rank > kMaxTensorRank) return {.dtype = dtype, .any_rank = true};
  return {dtype, Shape(rank, kFreeDim)};
}

// The same, with those of the sizes that are known already.
TensorType OfKnownSizes(DataType dtype, const Operand& sizes);

// A number as an element of the type.
Word ConvertedWord(double value, DataType type);

// The distance in elements between neighbours along each axis of a dense tensor.
Shape DenseStrides(const Shape& shape);
// kFreeDim if any size is.
int64_t FreeProduct(std::span<const int64_t> sizes);
// A type of the same width that moves elements bit for bit.
DataType BitsOf(DataType type);

}  // namespace fenc
