// What the operators with channels-last kernels of their own share.
#pragma once

#include <algorithm>
#include <memory>

#include "base/status.h"
#include "engine/ops/movement.h"
#include "engine/ops/registry.h"

namespace fenc {

// Such an operator is spelled with a Transpose on each side, which the layout pass then cancels.
inline ValueId EmitChannelsLast(ParseContext& context, ValueId input) {
  const int rank = context.OperandOf(input).rank();
  return context.Emit(std::make_shared<Transpose>(ToChannelsLast(rank)), {input});
}

inline ValueId EmitChannelsFirst(ParseContext& context, ValueId input) {
  const int rank = context.OperandOf(input).rank();
  return context.Emit(std::make_shared<Transpose>(ToChannelsFirst(rank)), {input});
}

inline absl::Status CheckIsFloat(const Operand& input) {
  if (IsFloat(input.dtype)) return absl::OkStatus();
  return Invalid("its input is ", NameOf(input.dtype), "; expected FP16, FP32 or FP64");
}

// For an operator on one to three spatial axes.
inline absl::Status CheckImageRank(const Operand& input) {
  if (input.rank() >= 3 && input.rank() <= 5) return absl::OkStatus();
  return Invalid("expected rank 3, 4 or 5, got ", ToString(input));
}

// Or a request with no data at all could ask for a huge reply.
inline absl::Status CheckHasPixels(std::span<const int64_t> spatial_sizes) {
  if (std::ranges::count(spatial_sizes, 0) == 0) return absl::OkStatus();
  return Invalid("its images have no pixels");
}

}  // namespace fenc
