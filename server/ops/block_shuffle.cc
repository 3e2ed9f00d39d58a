// DepthToSpace and SpaceToDepth. Each is a strided read of six axes.

#include <array>

#include "kernels/core/checked.h"
#include "kernels/core/status_macros.h"
#include "server/ops/image_operation.h"
#include "server/ops/registry.h"

namespace fenc {
namespace {

enum class Direction { kDepthToSpace, kSpaceToDepth };

class BlockShuffle final : public ImageOperation<BlockShuffle> {
 public:
  // `block_first` is the DCR order of the deep side's channels: block row, block column, channel.
  BlockShuffle(Direction direction, int64_t block, bool block_first)
      : direction_(direction), block_(block), block_first_(block_first) {}

  absl::StatusOr<Types> Infer(const Operands& inputs) const override {
    if (inputs[0].rank() != 4) return Invalid("expected rank 4, got ", ToString(inputs[0]));
    const bool to_space = direction_ == Direction::kDepthToSpace;
    ImageShape image = Split(inputs[0].shape);
    FENC_RETURN_IF_ERROR(Scale("channel count", image.channels, block_ * block_, !to_space));
    FENC_RETURN_IF_ERROR(Scale("height", image.spatial[0], block_, to_space));
    FENC_RETURN_IF_ERROR(Scale("width", image.spatial[1], block_, to_space));
    return Types{{inputs[0].dtype, Join(image)}};
  }

  bool IsView(const Operands& /*inputs*/) const override { return block_ == 1; }

  Lowering Lower(const Operands& inputs, const Types& outputs) const override {
    const ImageShape input = Split(inputs[0].shape);
    const ImageShape output = Split(outputs[0].shape);
    const ImageShape strides = Split(DenseStrides(inputs[0].shape));
    const std::array<MapAxis, 6> axes = direction_ == Direction::kDepthToSpace
                                            ? DepthToSpaceAxes(input, output.channels, strides)
                                            : SpaceToDepthAxes(output, input.channels, strides);
    return {{MapStep::Of(SizeOf(inputs[0].dtype), axes)}};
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

  // In both of these, `deep` is the side with many channels and `thin` the other's channel count.
  std::array<MapAxis, 6> DepthToSpaceAxes(const ImageShape& deep, int64_t thin,
                                          const ImageShape& strides) const {
    const MapAxis image{deep.images, strides.images};
    const MapAxis row{deep.spatial[0], strides.spatial[0]};
    const MapAxis column{deep.spatial[1], strides.spatial[1]};
    const MapAxis channel{thin, strides.channels * (block_first_ ? 1 : block_ * block_)};
    const MapAxis block_column{block_, strides.channels * (block_first_ ? thin : 1)};
    const MapAxis block_row{block_, block_column.stride * block_};
    if (channels_last()) return {image, row, block_row, column, block_column, channel};
    return {image, channel, row, block_row, column, block_column};
  }

  std::array<MapAxis, 6> SpaceToDepthAxes(const ImageShape& deep, int64_t thin,
                                          const ImageShape& strides) const {
    const MapAxis image{deep.images, strides.images};
    const MapAxis row{deep.spatial[0], strides.spatial[0] * block_};
    const MapAxis column{deep.spatial[1], strides.spatial[1] * block_};
    const MapAxis channel{thin, strides.channels};
    const MapAxis block_row{block_, strides.spatial[0]};
    const MapAxis block_column{block_, strides.spatial[1]};
    const auto [outer, middle, inner] = block_first_ ? std::array{block_row, block_column, channel}
                                                     : std::array{channel, block_row, block_column};
    if (channels_last()) return {image, row, column, outer, middle, inner};
    return {image, outer, middle, inner, row, column};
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
