// Transposition, which the layout pass also creates and cancels.
#pragma once

#include <vector>

#include "engine/ops/operation.h"

namespace fenc {

// Output axis i is input axis permutation[i].
using Permutation = std::vector<int64_t>;

// For rank 4, [0, 2, 3, 1] and [0, 3, 1, 2].
Permutation ToChannelsLast(int rank);
Permutation ToChannelsFirst(int rank);

class Transpose final : public Operation, public Composable, public RowMover {
 public:
  explicit Transpose(Permutation permutation) : permutation_(std::move(permutation)) {}

  const Permutation& permutation() const { return permutation_; }

  Traits traits() const override {
    return {.composable = this, .row_mover = this, .transpose = this};
  }

  absl::StatusOr<Types> Infer(const Operands& inputs) const override;
  bool IsView(const Operands& inputs) const override;
  bool MovesWithinRows(const Operands& /*inputs*/) const override { return permutation_[0] == 0; }
  bool KeepsRows(const Operands& inputs) const override { return MovesWithinRows(inputs); }
  Lowering Lower(const Operands& inputs, const Types& outputs) const override;

  Link LinkOf(const Operands& /*inputs*/) const override { return {Link::kMoves}; }
  bool Compose(FilterBuilder& builder, const Operands& inputs,
               const TensorType& output) const override;
  bool Reframe(ResampleBuilder& builder, const Operands& inputs,
               const TensorType& output) const override;

 private:
  Permutation permutation_;
};

}  // namespace fenc
