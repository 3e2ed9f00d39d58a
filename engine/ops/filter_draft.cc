#include "engine/ops/filter_draft.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <ranges>

#include "engine/ops/tile_filter.h"

namespace fenc {
namespace {

class Encoder {
 public:
  explicit Encoder(const FilterDraft& draft) : draft_(draft), sub_axes_(PlaceSubAxes(draft)) {}

  LoweredStep Run() {
    step_.elements = sub_axes_.empty() ? 1 : sub_axes_[0].size * sub_axes_[0].stride;
    step_.reducer = draft_.reducer;
    step_.origin = static_cast<int32_t>(draft_.origin);
    step_.all_inside = true;
    ChooseTypes();
    step_.before = draft_.before.Encode(draft_.channels(), DataType::kFp32, coefficients_);
    step_.after = draft_.after.Encode(draft_.channels(), draft_.type, coefficients_);
    step_.outsides = AddPerChannel(draft_.outsides);
    step_.fills = AddPerChannel(draft_.fills);
    step_.uniform_outside =
        std::ranges::adjacent_find(draft_.outsides, std::not_equal_to()) == draft_.outsides.end();
    for (const int axis : OrderOfAxes()) AddAxis(axis);
    step_.tiles = TileFilter(step_, coefficients_);
    return {.step = step_, .coefficients = HostBuffer::Of(std::move(coefficients_))};
  }

 private:
  static constexpr int kNoAxis = -1;

  // A plain copy moves bits, which the tuned kernels can carry in an FP32 if they fit.
  void ChooseTypes() {
    step_.input_type = draft_.input_type;
    step_.output_type = draft_.type;
    moves_bits_ = draft_.reducer == Reducer::kCopy && draft_.after.empty() &&
                  draft_.type == draft_.input_type;
    if (moves_bits_) {
      step_.input_type = step_.output_type =
          SizeOf(draft_.type) == 4 ? DataType::kFp32 : BitsOf(draft_.type);
    }
    const auto is_huge = [](int64_t taps) { return taps > FilterStep::kMaxTunedTaps; };
    step_.tuned = moves_bits_
                      ? SizeOf(draft_.type) <= 4
                      : HasTunedKernels(step_.input_type) && HasTunedKernels(step_.output_type) &&
                            std::ranges::count(draft_.axes, true, &DraftAxis::has_windows) <= 2 &&
                            std::ranges::none_of(draft_.axes, is_huge, &DraftAxis::taps);
  }

  Word AsStepReadsIt(Word word) const {
    if (!moves_bits_ || SizeOf(draft_.type) > 2) return word;
    if (draft_.type == DataType::kFp16) {
      word = FromWord<Half>(word).bits;
    } else if (IsPixelType(draft_.type)) {
      word = static_cast<Word>(FromWord<float>(word));
    }
    return ToWord(static_cast<float>(Narrow(step_.output_type, word)));
  }

  int32_t AddPerChannel(const std::vector<Word>& words) {
    const auto first = static_cast<int32_t>(coefficients_.size());
    for (int64_t channel = 0; channel < draft_.channels(); ++channel)
      coefficients_.push_back(words.empty() ? 0 : AsStepReadsIt(OfChannel(words, channel)));
    return first;
  }

  // The output stride of the axis's outermost sub-axis.
  int64_t StrideOf(int axis) const {
    const auto found = std::ranges::find(sub_axes_, axis, &PlacedSubAxis::axis);
    return found == sub_axes_.end() ? 0 : found->stride;
  }

  // Chooses the row axis, which the tuned kernels loop over, when windows do not decide it: that of
  // the longest sub-axis whose output stride leaves a good run of contiguous elements.
  int AxisToGoDown(int other_than) const {
    constexpr int64_t kGoodRun = 32;
    constexpr int64_t kLongEnough = 32;
    int best = kNoAxis;
    std::pair<int64_t, int64_t> best_merit;
    for (const PlacedSubAxis& sub_axis : sub_axes_) {
      const std::pair merit{std::min(sub_axis.size, kLongEnough),
                            std::min(sub_axis.stride, 32 * kGoodRun)};
      if (sub_axis.axis == other_than || sub_axis.axis == draft_.channel_axis ||
          sub_axis.stride < kGoodRun)
        continue;
      if (merit >= best_merit) std::tie(best, best_merit) = std::pair{sub_axis.axis, merit};
    }
    return best;
  }

  std::vector<int> OrderOfAxes() const {
    std::vector<int> order(draft_.axes.size());
    std::iota(order.begin(), order.end(), 0);
    if (!step_.tuned) return order;
    int rows = kNoAxis;
    int columns = kNoAxis;
    for (const int axis : order) {
      if (draft_.axes[axis].has_windows) rows = std::exchange(columns, axis);
    }
    if (rows == kNoAxis) {
      rows = AxisToGoDown(columns);
    } else if (rows == draft_.channel_axis ||
               (columns != draft_.channel_axis && StrideOf(columns) > StrideOf(rows))) {
      std::swap(rows, columns);
    }
    std::erase_if(order, [&](int axis) { return axis == rows || axis == columns; });
    order.insert(order.begin(), {rows, columns});
    return order;
  }

  void AddAxis(int index) {
    FilterAxis& axis = step_.axes[step_.axis_count++];
    axis.first_sub_axis = axis.end_sub_axis = sub_axis_count_;
    if (index == kNoAxis) return;
    if (index == draft_.channel_axis) step_.channel_axis = step_.axis_count - 1;
    for (const PlacedSubAxis& sub_axis : sub_axes_) {
      if (sub_axis.axis != index) continue;
      SubAxis& added = step_.sub_axes[sub_axis_count_++];
      added = {Divisor(sub_axis.size), Divisor(sub_axis.stride),
               static_cast<int32_t>(sub_axis.step)};
      SubAxis& first = step_.sub_axes[axis.first_sub_axis];
      if (added.size.value() > first.size.value()) std::swap(added, first);
    }
    const DraftAxis& source = draft_.axes[index];
    axis.end_sub_axis = sub_axis_count_;
    axis.base = static_cast<int32_t>(source.base);
    axis.stride = static_cast<int32_t>(source.stride);
    axis.taps = static_cast<int32_t>(source.taps);
    if (!source.table.empty()) AddTable(source, axis);
  }

  static std::optional<int64_t> EvenStride(const DraftAxis& source) {
    const std::vector<DraftTap>& taps = source.table;
    if (source.size < 2 || !std::ranges::all_of(taps, &DraftTap::inside)) return std::nullopt;
    const int64_t stride = taps[source.taps].offset - taps[0].offset;
    const auto follows = [&](const DraftTap& last, const DraftTap& next) {
      return next.offset == last.offset + stride && next.weight == last.weight;
    };
    const bool even =
        std::equal(taps.begin(), taps.end() - source.taps, taps.begin() + source.taps, follows);
    return even ? std::optional(stride) : std::nullopt;
  }

  void AddTable(const DraftAxis& source, FilterAxis& axis) {
    if (const auto stride = EvenStride(source)) {
      axis.even = true;
      axis.stride = static_cast<int32_t>(*stride);
    }
    axis.table = static_cast<int32_t>(coefficients_.size());
    for (const DraftTap& tap : source.table) {
      const float weight = draft_.reducer == Reducer::kArgMax
                               ? BitCast<float>(static_cast<int32_t>(tap.weight))
                               : static_cast<float>(tap.weight);
      coefficients_.push_back(BitCast<Word>(Tap{static_cast<int32_t>(tap.offset), weight}));
      step_.all_inside &= tap.inside();
      if (draft_.reducer == Reducer::kMean)
        step_.divides_by_powers_of_two &= std::has_single_bit(static_cast<uint64_t>(tap.weight));
    }
    if (IsPixelType(draft_.input_type) || draft_.reducer != Reducer::kWeighted) return;
    axis.exact_weights = static_cast<int32_t>(coefficients_.size());
    for (const DraftTap& tap : source.table) coefficients_.push_back(ToWord(tap.weight));
  }

  const FilterDraft& draft_;
  const std::vector<PlacedSubAxis> sub_axes_;
  FilterStep step_;
  bool moves_bits_ = false;
  int sub_axis_count_ = 0;
  std::vector<Word> coefficients_;
};

}  // namespace

LoweredStep EncodeFilter(const FilterDraft& draft) { return Encoder(draft).Run(); }

std::vector<PlacedSubAxis> PlaceSubAxes(const FilterDraft& draft) {
  std::vector<PlacedSubAxis> placed;
  int64_t stride = 1;
  for (int axis = static_cast<int>(draft.sub_axes.size()) - 1; axis >= 0; --axis) {
    for (const DraftSubAxis& sub_axis : std::views::reverse(draft.sub_axes[axis])) {
      if (sub_axis.size > 1) placed.insert(placed.begin(), {sub_axis, stride, axis});
      stride *= sub_axis.size;
    }
  }
  return placed;
}

}  // namespace fenc
