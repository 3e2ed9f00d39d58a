#include "server/ops/filter_builder.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <ranges>

#include "kernels/core/status_macros.h"

namespace fenc {
namespace {

using Digits = std::vector<DraftDigit>;

int64_t SizeOf(const Digits& digits) {
  int64_t size = 1;
  for (const DraftDigit& digit : digits) size *= digit.size;
  return size;
}

// How far the digits of `index` move along one of the filter's axes.
int64_t Travel(const Digits& digits, int64_t index, int axis) {
  int64_t travel = 0;
  for (const DraftDigit& digit : std::views::reverse(digits)) {
    if (digit.axis == axis) travel += index % digit.size * digit.step;
    index /= digit.size;
  }
  return travel;
}

bool Moves(const Digits& digits, int axis) {
  return std::ranges::count(digits, axis, &DraftDigit::axis) > 0;
}

// As a draft holds its fills and outside values.
Word AsDrafted(DType type, Word word) {
  return IsPixelType(type) ? Apply({Op::kCast, type, DType::kFloat32}, word) : word;
}

bool HasTap(const std::vector<Windows>& windows, int64_t marker) {
  return std::ranges::any_of(windows, [&](const Windows& along) {
    return std::ranges::count(along.table, marker, &DraftTap::offset) > 0;
  });
}

}  // namespace

absl::Status CheckFilterSizes(const TensorType& input, const TensorType& output) {
  for (const TensorType* type : {&input, &output}) {
    FENC_RETURN_IF_ERROR(CheckSize(*type));
    if (type->rank() > kMaxRank) return Unsupported("rank ", type->rank(), " is past ", kMaxRank);
    if (FreeProduct(type->shape) > INT32_MAX) {
      return Invalid(ToString(*type), " has more elements than the ", INT32_MAX,
                     " that an image operator takes");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckTaps(int axis, int64_t positions, int64_t taps) {
  if (positions <= kMostAxisTaps / std::max<int64_t>(taps, 1)) return absl::OkStatus();
  return Invalid("axis ", axis, " would have ", positions, " positions of ", taps,
                 " taps each; the limit is ", kMostAxisTaps, " taps in all");
}

FilterBuilder::FilterBuilder(const TensorType& input) {
  draft_.input_type = draft_.type = input.dtype;
  // Padding gives an empty input a full output, whose taps must not step away from its address.
  const Shape strides =
      Product(input.shape) == 0 ? Shape(input.shape.size(), 0) : DenseStrides(input.shape);
  for (int axis = 0; axis < input.rank(); ++axis) {
    draft_.axes.push_back({input.shape[axis], strides[axis]});
    draft_.digits.push_back({{input.shape[axis], axis}});
  }
}

bool FilterBuilder::Transpose(std::span<const int64_t> permutation) {
  const std::vector<Digits> before = draft_.digits;
  for (size_t i = 0; i < permutation.size(); ++i) draft_.digits[i] = before[permutation[i]];
  return true;
}

bool FilterBuilder::Reshape(std::span<const int64_t> shape) {
  std::deque<DraftDigit> flat;
  for (const DraftDigit& digit : std::views::join(draft_.digits)) {
    if (digit.size == 1) continue;
    if (!flat.empty() && flat.back().axis == digit.axis &&
        flat.back().step == digit.size * digit.step) {
      flat.back() = {flat.back().size * digit.size, digit.axis, digit.step};
    } else {
      flat.push_back(digit);
    }
  }
  draft_.digits.assign(shape.size(), {});
  int count = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    for (int64_t wanted = shape[axis]; wanted > 1; ++count) {
      DraftDigit& next = flat.front();
      const int64_t taken = std::min(wanted, next.size);
      if (wanted % taken != 0 || next.size % taken != 0) return false;
      wanted /= taken;
      next.size /= taken;
      draft_.digits[axis].push_back({taken, next.axis, next.step * next.size});
      if (next.size == 1) flat.pop_front();
    }
  }
  return count <= FilterStep::kMostDigits;
}

bool FilterBuilder::Slice(int axis, int64_t first, int64_t count, int64_t step) {
  if (count == SizeOf(draft_.digits[axis]) && (step == 1 || count == 1)) return true;
  if (draft_.digits[axis].size() > 1 && !Regroup()) return false;
  DraftDigit& digit = draft_.digits[axis][0];
  draft_.axes[digit.axis].base += first * digit.step;
  digit = {count, digit.axis, count > 1 ? digit.step * step : 1};
  return true;
}

bool FilterBuilder::Pick(int axis, const std::vector<int64_t>& positions, Word fill) {
  if (!IsWholeAxis(axis) && !Regroup()) return false;
  DraftDigit& digit = draft_.digits[axis][0];
  DraftAxis& source = draft_.axes[digit.axis];
  if (std::ssize(positions) * source.taps > kMostAxisTaps) return false;
  std::vector<int64_t> places = positions;
  std::vector<DraftTap> table;
  for (int64_t& place : places) {
    if (place >= 0) place = source.base + place * digit.step;
    for (int64_t tap = 0; tap < source.taps; ++tap)
      table.push_back(place < 0 ? DraftTap{Tap::kFilled} : source.TapAt(place, tap));
  }
  source = {std::ssize(places), 0, 0, source.taps, source.has_windows, std::move(table)};
  digit = {source.size, digit.axis};
  if (digit.axis == draft_.channel_axis) PickChannels(places);
  return std::ranges::min(positions) >= 0 || SetFill(fill);
}

bool FilterBuilder::Adjust(Adjustment adjustment, int axis, DType result) {
  if (adjustment.gains.size() > 1 && !SpreadOverChannels(adjustment.gains, axis)) return false;
  const bool computes = adjustment.stage.scaling != ToneStage::Scaling::kNone;
  draft_.type = result;
  if (!Append(adjustment)) return false;
  const bool rounds_to_half = computes && exact_ && result == DType::kFloat16;
  return !rounds_to_half || Append(*Adjustment::Of({Op::kCast, DType::kFloat32, result}));
}

bool FilterBuilder::Filter(Reducer reducer, std::vector<Windows> windows, Word fill) {
  if (!Regroup()) return false;
  if (!ToneMayFollow(reducer, windows)) draft_.before = std::exchange(draft_.after, {});
  if (!SetOutside(reducer, windows)) return false;
  if (HasTap(windows, Tap::kFilled)) SetFill(fill);
  for (Windows& along : windows) {
    // ArgMax lists its images and channels only to give them their share of the index.
    if (along.axis == draft_.channel_axis && (reducer != Reducer::kArgMax || along.axis >= 2))
      return false;
    DraftAxis& axis = draft_.axes[along.axis];
    for (DraftTap& tap : along.table) {
      if (tap.inside()) tap.offset = axis.TapAt(tap.offset).offset;
    }
    axis = {std::ssize(along.table) / along.taps, 0, 0, along.taps, true, std::move(along.table)};
    draft_.digits[along.axis][0].size = axis.size;
  }
  draft_.reducer = reducer;
  if (reducer == Reducer::kArgMax) draft_.type = DType::kInt64;
  const DType type = draft_.type;
  if (reducer == Reducer::kMax || !IsPixelType(type) || (IsFloat(type) && !exact_)) return true;
  Adjustment rounding = *Adjustment::Of({Op::kCast, DType::kFloat32, type});
  if (!IsFloat(type)) rounding.stage.rounding = ToneStage::Rounding::kNearest;
  return Append(rounding);
}

bool FilterBuilder::Reduce(Reducer reducer, const std::vector<bool>& reduced) {
  reduction_ = EncodeReduction(draft_, reducer, reduced);
  return reduction_.has_value();
}

bool FilterBuilder::IsWholeAxis(int output_axis) const {
  const Digits& digits = draft_.digits[output_axis];
  return digits.size() == 1 && std::ranges::count_if(draft_.digits, [&](const Digits& other) {
                                 return Moves(other, digits[0].axis);
                               }) == 1;
}

// Makes the output's axes the filter's. That needs every offset to be a sum over them.
bool FilterBuilder::Regroup() {
  if (draft_.reducer != Reducer::kCopy) return false;
  int channel_output = -1;
  for (int axis = 0; axis < std::ssize(draft_.axes); ++axis) {
    const DraftAxis& source = draft_.axes[axis];
    const auto moves = [&](const Digits& digits) { return Moves(digits, axis); };
    const auto movers = std::ranges::count_if(draft_.digits, moves);
    if ((!source.table.empty() || axis == draft_.channel_axis) && movers != 1) return false;
    if (source.table.empty()) draft_.origin += source.base * source.stride;
    if (axis == draft_.channel_axis) {
      channel_output =
          static_cast<int>(std::ranges::find_if(draft_.digits, moves) - draft_.digits.begin());
    }
  }
  std::vector<DraftAxis> axes(draft_.digits.size());
  for (int i = 0; i < std::ssize(axes); ++i) {
    if (!RegroupAxis(i, axes[i])) return false;
  }
  if (channel_output >= 0) {
    if (axes[channel_output].size > kMostAxisTaps) return false;
    std::vector<int64_t> channels(axes[channel_output].size, draft_.axes[draft_.channel_axis].base);
    for (int64_t i = 0; i < std::ssize(channels); ++i)
      channels[i] += Travel(draft_.digits[channel_output], i, draft_.channel_axis);
    PickChannels(channels);
  }
  draft_.channel_axis = channel_output;
  draft_.axes = std::move(axes);
  for (int i = 0; i < std::ssize(draft_.axes); ++i) draft_.digits[i] = {{draft_.axes[i].size, i}};
  return true;
}

bool FilterBuilder::RegroupAxis(int output_axis, DraftAxis& axis) const {
  const Digits& digits = draft_.digits[output_axis];
  axis.size = SizeOf(digits);
  if (digits.empty()) return true;
  if (digits.size() == 1 && draft_.axes[digits[0].axis].table.empty()) {
    axis.stride = draft_.axes[digits[0].axis].stride * digits[0].step;
    return true;
  }
  if (axis.size > kMostAxisTaps) return false;
  axis.table.resize(axis.size);
  for (int index = 0; index < std::ssize(draft_.axes); ++index) {
    const DraftAxis& source = draft_.axes[index];
    if (!Moves(digits, index)) continue;
    // The base of an axis without a table is in the origin already.
    const int64_t base = source.table.empty() ? 0 : source.base;
    for (int64_t i = 0; i < axis.size; ++i) {
      const DraftTap tap = source.TapAt(base + Travel(digits, i, index));
      DraftTap& sum = axis.table[i];
      sum.offset = tap.inside() && sum.inside() ? sum.offset + tap.offset : Tap::kFilled;
    }
  }
  return true;
}

void FilterBuilder::PickChannels(const std::vector<int64_t>& channels) {
  draft_.before.Pick(channels);
  draft_.after.Pick(channels);
  fenc::PickChannels(draft_.outsides, channels);
  fenc::PickChannels(draft_.fills, channels);
}

bool FilterBuilder::SetFill(Word fill) {
  fill = AsDrafted(draft_.type, fill);
  if (draft_.fills.empty()) draft_.fills = {fill};
  return std::ranges::count(draft_.fills, fill) == std::ssize(draft_.fills);
}

// What was filled so far is now read like a window's padding, so the two must have one value.
bool FilterBuilder::SetOutside(Reducer reducer, const std::vector<Windows>& windows) {
  const double nothing = reducer == Reducer::kMax ? -HUGE_VAL : 0;
  const Word padding = AsDrafted(draft_.type, ConvertedWord(nothing, draft_.type));
  if (draft_.fills.empty()) {
    draft_.outsides = {padding};
    return true;
  }
  draft_.outsides = std::exchange(draft_.fills, {});
  for (DraftAxis& axis : draft_.axes) {
    for (DraftTap& tap : axis.table) tap.offset = std::max<int64_t>(tap.offset, Tap::kOutside);
  }
  const bool agree = std::ranges::count(draft_.outsides, padding) == std::ssize(draft_.outsides);
  return reducer != Reducer::kArgMax && (agree || !HasTap(windows, Tap::kOutside));
}

// Turns gains along an axis of the output into gains along the filter's channel axis.
bool FilterBuilder::SpreadOverChannels(std::vector<Gain>& gains, int output_axis) {
  const Digits& own = draft_.digits[output_axis];
  const int axis = own[0].axis;
  if (std::ranges::count(own, axis, &DraftDigit::axis) < std::ssize(own)) return false;
  if (draft_.channel_axis >= 0 && draft_.channel_axis != axis) return false;
  draft_.channel_axis = axis;
  if (draft_.channels() > kMostAxisTaps / Tone::kMostStages) return false;

  Digits others;
  for (const Digits& digits : draft_.digits) {
    const auto is_on_axis = [&](const DraftDigit& digit) { return digit.axis == axis; };
    if (&digits != &own) std::ranges::copy_if(digits, std::back_inserter(others), is_on_axis);
  }
  std::vector<Gain> spread(draft_.channels(), gains[0]);
  for (int64_t other = 0; other < SizeOf(others); ++other) {
    const int64_t start = draft_.axes[axis].base + Travel(others, other, axis);
    for (int64_t i = 0; i < std::ssize(gains); ++i) spread[start + Travel(own, i, axis)] = gains[i];
  }
  gains = std::move(spread);
  return true;
}

bool FilterBuilder::Append(const Adjustment& adjustment) {
  std::vector<Word>& fills = draft_.fills;
  if (fills.size() == 1) fills.resize(adjustment.gains.size(), Word{fills[0]});
  for (size_t channel = 0; channel < fills.size(); ++channel) {
    auto value = FromWord<float>(fills[channel]);
    adjustment.stage.Apply(&value, 1, [&](int) { return OfChannel(adjustment.gains, channel); });
    fills[channel] = ToWord(value);
  }
  return draft_.after.Append(adjustment, exact_);
}

// A tone after the window runs once for each output, not once for each tap.
bool FilterBuilder::ToneMayFollow(Reducer reducer, const std::vector<Windows>& windows) const {
  if (!draft_.fills.empty() || reducer == Reducer::kArgMax) return false;
  if (reducer == Reducer::kMax ? !draft_.after.KeepsOrder() : exact_ || !draft_.after.IsAffine())
    return false;
  for (const Windows& along : windows) {
    for (size_t first = 0; first < along.table.size(); first += along.taps) {
      const auto taps = std::span(along.table).subspan(first, along.taps);
      const auto inside = static_cast<double>(std::ranges::count_if(taps, &DraftTap::inside));
      if (inside == 0 || (reducer == Reducer::kMean && inside != taps[0].weight)) return false;
    }
  }
  return true;
}

Lowering ComposedOperation::Lower(const Operands& inputs, const Types& outputs) const {
  FilterBuilder builder(inputs[0]);
  Compose(builder, inputs, outputs[0]);
  return {builder.Finish()};
}

}  // namespace fenc
