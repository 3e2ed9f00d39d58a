// Transposition, which the layout pass also creates and cancels.
#pragma once

#include <vector>

#include "server/ops/operation.h"

namespace fenc {

// Output axis i is input axis permutation[i].
using Permutation = std::vector<int64_t>;

// The distance in elements between neighbours along each axis of a dense tensor.
Shape DenseStrides(const Shape& shape);

class Transpose final : public Operation {
 public:
  explicit Transpose(Permutation permutation) : permutation_(std::move(permutation)) {}

  const Permutation& permutation() const { return permutation_; }

  const char* kind() const override { return "map"; }
  absl::StatusOr<Types> Infer(const Types& inputs) const override;
  bool IsView(const Types& inputs) const override;
  Step Lower(const Types& inputs, const Types& outputs) const override;

 private:
  Permutation permutation_;
};

}  // namespace fenc
