// Encodes a draft that ends in a reduction: for the tuned kernel if it can, else the general one.

#include <algorithm>

#include "engine/ops/filter_draft.h"
#include "engine/ops/primitives.h"

namespace fenc {
namespace {

int64_t InputStride(const FilterDraft& draft, const PlacedSubAxis& sub_axis) {
  return sub_axis.step * draft.axes[sub_axis.axis].stride;
}

// The reduced axes must lie together in a dense input.
std::optional<LoweredStep> EncodeTuned(const FilterDraft& draft, Reducer reducer,
                                       const std::vector<bool>& reduced) {
  std::vector<PlacedSubAxis> sub_axes = PlaceSubAxes(draft);
  if (!HasTunedKernels(draft.input_type) || !HasTunedKernels(draft.type) ||
      (draft.channel_axis >= 0 &&
       std::ranges::count(sub_axes, draft.channel_axis, &PlacedSubAxis::axis) != 1)) {
    return std::nullopt;
  }
  std::ranges::sort(sub_axes, {},
                    [&](const PlacedSubAxis& sub_axis) { return InputStride(draft, sub_axis); });
  ReduceStep step{draft.input_type, draft.type, reducer, false, 1, 1, 1};
  int64_t last_kept = 0;
  for (const PlacedSubAxis& sub_axis : sub_axes) {
    const bool kept = !reduced[sub_axis.output_axis];
    if (InputStride(draft, sub_axis) != step.outer * step.length * step.inner) return std::nullopt;
    if (kept ? sub_axis.stride < std::exchange(last_kept, sub_axis.stride) : step.outer > 1)
      return std::nullopt;
    int64_t& size = !kept ? step.length : step.length > 1 ? step.outer : step.inner;
    if (sub_axis.axis == draft.channel_axis) {
      if (!kept || size > 1 || sub_axis.size != draft.channels() || sub_axis.step != 1)
        return std::nullopt;
      step.channels_are_inner = &size == &step.inner;
    }
    size *= sub_axis.size;
  }
  std::vector<Word> coefficients;
  step.before = draft.after.Encode(draft.channels(), DataType::kFp32, coefficients);
  return LoweredStep{.step = step,
                     .coefficients = HostBuffer::Of(std::move(coefficients)),
                     .workspace_bytes = step.WorkspaceBytes()};
}

std::optional<LoweredStep> EncodeGeneral(const FilterDraft& draft, Reducer reducer,
                                         const std::vector<bool>& reduced, int64_t start) {
  const std::vector<PlacedSubAxis> sub_axes = PlaceSubAxes(draft);
  if (!draft.after.empty() || draft.type != draft.input_type || sub_axes.size() > kMaxStepAxes)
    return std::nullopt;
  std::vector<MapAxis> kept;
  std::vector<MapAxis> along;
  for (const PlacedSubAxis& sub_axis : sub_axes) {
    (reduced[sub_axis.output_axis] ? along : kept)
        .push_back({sub_axis.size, InputStride(draft, sub_axis)});
  }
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
