// DepthToSpace and SpaceToDepth. Each is a Transpose of six axes between two Reshapes.

#include <array>

#include "base/checked.h"
#include "base/status.h"
#include "engine/ops/filter_builder.h"
#include "engine/ops/registry.h"

namespace fenc {
namespace {

enum class Direction { kDepthToSpace, kSpaceToDepth };

class BlockShuffle final : public ComposedOperation {
 public:
  // `block_first` is the DCR order of the deep side's channels: block row, block column, channel.
  BlockShuffle(Direction direction, int64_t block, bool block_first)
      : direction_(direction), block_(block), block_first_(block_first) {}

  Traits traits() const override { return {.composable = this}; }

  bool KeepsRows(const Operands& /*inputs*/) const override { return true; }

  absl::StatusOr<Types> Infer(const Operands& inputs) const override {
    if (inputs[0].rank() != 4) return Invalid("expected rank 4, got ", ToString(inputs[0]));
    const bool to_space = direction_ == Direction::kDepthToSpace;
    TensorType output{inputs[0].dtype, inputs[0].shape};
    FENC_RETURN_IF_ERROR(Scale("channel count", output.shape[1], block_ * block_, !to_space));
    FENC_RETURN_IF_ERROR(Scale("height", output.shape[2], block_, to_space));
    FENC_RETURN_IF_ERROR(Scale("width", output.shape[3], block_, to_space));
    FENC_RETURN_IF_ERROR(CheckFilterSizes(inputs[0], output));
    return Types{output};
  }

  bool IsView(const Operands& /*inputs*/) const override { return block_ == 1; }

  Link LinkOf(const Operands& /*inputs*/) const override { return {Link::kMoves}; }

  bool Compose(FilterBuilder& builder, const Operands& inputs,
               const TensorType& output) const override {
    using Six = std::array<int64_t, 6>;
    const Shape& from = inputs[0].shape;
    const Shape& to = output.shape;
    Six split = {from[0], from[1], to[2], block_, to[3], block_};
    Six order = block_first_ ? Six{0, 3, 5, 1, 2, 4} : Six{0, 1, 3, 5, 2, 4};
    if (direction_ == Direction::kDepthToSpace) {
      split = block_first_ ? Six{from[0], block_, block_, to[1], from[2], from[3]}
                           : Six{from[0], to[1], block_, block_, from[2], from[3]};
      order = block_first_ ? Six{0, 3, 4, 1, 5, 2} : Six{0, 1, 4, 2, 5, 3};
    }
    return builder.Reshape(split) && builder.Transpose(order) && builder.Reshape(to);
  }

 private:
  absl::Status Scale(const char* what, int64_t& size, int64_t factor, bool up) const {
    if (size == kFreeDim) return absl::OkStatus();
    if (!up && size % factor != 0) {
      return Invalid("the ", what, ", ", size, ", is not a multiple of ", factor, " (blocksize ",
                     block_, ")");
    }
    const std::optional<int64_t> scaled = up ? (Checked(size) * factor).value() : size / factor;
    if (!scaled) return Invalid("the ", what, " overflows with blocksize ", block_);
    size = *scaled;
    return absl::OkStatus();
  }

  Direction direction_;
  int64_t block_;
  bool block_first_;
};

template <Direction kDirection>
absl::StatusOr<OperationPtr> ParseBlockShuffle(ParseContext& context) {
  const std::optional<int64_t> block = context.attributes.Int("blocksize");
  if (!block) return Invalid("it has no blocksize");
  if (*block < 1 || *block > INT32_MAX) return Invalid("blocksize ", *block, " is out of range");
  const bool block_first = context.attributes.Choice("mode", {"DCR", "CRD"}) == 0;
  return std::make_shared<BlockShuffle>(kDirection, *block, block_first);
}

}  // namespace

std::span<const OperatorInfo> BlockShuffleOperators() {
  static constexpr OperatorInfo kOperators[] = {
      {.op_type = "DepthToSpace",
       .parse = ParseBlockShuffle<Direction::kDepthToSpace>,
       .layout = Layout::kImage},
      {.op_type = "SpaceToDepth",
       .parse = ParseBlockShuffle<Direction::kSpaceToDepth>,
       .layout = Layout::kImage},
  };
  return kOperators;
}

}  // namespace fenc
