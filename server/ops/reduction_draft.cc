// Encodes a draft that ends in a reduction: for the tuned kernel if it can, else the general one.

#include <algorithm>

#include "server/ops/filter_draft.h"
#include "server/ops/primitives.h"

namespace fenc {
namespace {

int64_t InputStride(const FilterDraft& draft, const PlacedDigit& digit) {
  return digit.step * draft.axes[digit.axis].stride;
}

// The reduced axes must lie together in a dense input.
std::optional<LoweredStep> EncodeTuned(const FilterDraft& draft, Reducer reducer,
                                       const std::vector<bool>& reduced) {
  std::vector<PlacedDigit> digits = PlaceDigits(draft);
  if (!HasTunedKernels(draft.input_type) || !HasTunedKernels(draft.type) ||
      (draft.channel_axis >= 0 &&
       std::ranges::count(digits, draft.channel_axis, &PlacedDigit::axis) != 1)) {
    return std::nullopt;
  }
  std::ranges::sort(digits, {},
                    [&](const PlacedDigit& digit) { return InputStride(draft, digit); });
  ReduceStep step{draft.input_type, draft.type, reducer, false, 1, 1, 1};
  int64_t last_kept = 0;
  for (const PlacedDigit& digit : digits) {
    const bool kept = !reduced[digit.output_axis];
    if (InputStride(draft, digit) != step.outer * step.length * step.inner) return std::nullopt;
    if (kept ? digit.stride < std::exchange(last_kept, digit.stride) : step.outer > 1)
      return std::nullopt;
    int64_t& size = !kept ? step.length : step.length > 1 ? step.outer : step.inner;
    if (digit.axis == draft.channel_axis) {
      if (!kept || size > 1 || digit.size != draft.channels() || digit.step != 1)
        return std::nullopt;
      step.channels_are_inner = &size == &step.inner;
    }
    size *= digit.size;
  }
  std::vector<Word> coefficients;
  step.before = draft.after.Encode(draft.channels(), DType::kFloat32, coefficients);
  return LoweredStep{.step = step,
                     .coefficients = HostBuffer::Of(std::move(coefficients)),
                     .workspace_bytes = step.WorkspaceBytes()};
}

std::optional<LoweredStep> EncodeGeneral(const FilterDraft& draft, Reducer reducer,
                                         const std::vector<bool>& reduced, int64_t start) {
  const std::vector<PlacedDigit> digits = PlaceDigits(draft);
  if (!draft.after.empty() || draft.type != draft.input_type || digits.size() > kMaxRank)
    return std::nullopt;
  std::vector<MapAxis> kept;
  std::vector<MapAxis> along;
  for (const PlacedDigit& digit : digits)
    (reduced[digit.output_axis] ? along : kept).push_back({digit.size, InputStride(draft, digit)});
  const auto how =
      reducer == Reducer::kMax ? AggregateStep::Kind::kMax : AggregateStep::Kind::kMean;
  return LoweredStep{
      Aggregate(how, StridedView::Of(draft.type, kept, start), StridedView::Of(draft.type, along))};
}

}  // namespace

std::optional<LoweredStep> EncodeReduction(const FilterDraft& draft, Reducer reducer,
                                           const std::vector<bool>& reduced) {
  int64_t start = draft.origin;
  for (const DraftAxis& axis : draft.axes) {
    if (!axis.table.empty()) return std::nullopt;
    start += axis.base * axis.stride;
  }
  const std::optional<LoweredStep> tuned =
      start == 0 ? EncodeTuned(draft, reducer, reduced) : std::nullopt;
  return tuned ? tuned : EncodeGeneral(draft, reducer, reduced, start);
}

}  // namespace fenc
