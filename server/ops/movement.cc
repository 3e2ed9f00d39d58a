// Identity and Transpose.

#include "server/ops/movement.h"

#include <algorithm>
#include <numeric>

#include "kernels/core/status_macros.h"
#include "server/ops/registry.h"

namespace fenc {
namespace {

class Identity final : public Operation {
 public:
  const char* kind() const override { return "map"; }
  absl::StatusOr<Types> Infer(const Types& inputs) const override { return inputs; }
  bool IsView(const Types& /*inputs*/) const override { return true; }
  Step Lower(const Types& inputs, const Types& /*outputs*/) const override {
    return MapStep::Of(SizeOf(inputs[0].dtype), {{MapAxis{Product(inputs[0].shape), 1}}});
  }
};

absl::StatusOr<OperationPtr> ParseIdentity(ParseContext& /*context*/) {
  return std::make_shared<Identity>();
}

absl::StatusOr<OperationPtr> ParseTranspose(ParseContext& context) {
  const int rank = context.inputs[0].rank();
  if (rank > kMaxRank) return Unsupported("rank ", rank, " is past the limit of ", kMaxRank);
  Permutation reversed(rank);
  std::iota(reversed.rbegin(), reversed.rend(), 0);
  const Permutation permutation = context.attributes.Ints("perm").value_or(reversed);
  if (!std::ranges::is_permutation(permutation, reversed)) {
    return Invalid("perm must name each of the input's ", rank, " axes once");
  }
  return std::make_shared<Transpose>(permutation);
}

}  // namespace

Shape DenseStrides(const Shape& shape) {
  Shape strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), int64_t{1},
                      std::multiplies());
  return strides;
}

absl::StatusOr<Types> Transpose::Infer(const Types& inputs) const {
  TensorType output{inputs[0].dtype};
  for (const int64_t axis : permutation_) output.shape.push_back(inputs[0].shape[axis]);
  return Types{output};
}

bool Transpose::IsView(const Types& inputs) const {
  Permutation moved = permutation_;
  std::erase_if(moved, [&](int64_t axis) { return inputs[0].shape[axis] == 1; });
  return std::ranges::is_sorted(moved);
}

Step Transpose::Lower(const Types& inputs, const Types& /*outputs*/) const {
  const Shape strides = DenseStrides(inputs[0].shape);
  std::vector<MapAxis> axes;
  axes.reserve(permutation_.size());
  for (const int64_t axis : permutation_) axes.push_back({inputs[0].shape[axis], strides[axis]});
  return MapStep::Of(SizeOf(inputs[0].dtype), axes);
}

std::span<const OperatorInfo> MovementOperators() {
  static constexpr OperatorInfo kOperators[] = {
      {.op_type = "Identity", .parse = ParseIdentity, .layout = Layout::kElementwise},
      {.op_type = "Transpose", .parse = ParseTranspose},
  };
  return kOperators;
}

}  // namespace fenc
