#include "engine/ops/filter_builder.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <ranges>

#include "base/status.h"

namespace fenc {
namespace {

using SubAxes = std::vector<DraftSubAxis>;

int64_t SizeOf(const SubAxes& sub_axes) {
  int64_t size = 1;
  for (const DraftSubAxis& sub_axis : sub_axes) size *= sub_axis.size;
  return size;
}

// The distance along the filter's `axis` that position `index` of an output axis stands for.
// `sub_axes` are those of the output axis.
int64_t OffsetAlong(const SubAxes& sub_axes, int64_t index, int axis) {
  int64_t offset_along = 0;
  for (const DraftSubAxis& sub_axis : std::views::reverse(sub_axes)) {
    if (sub_axis.axis == axis) offset_along += index % sub_axis.size * sub_axis.step;
    index /= sub_axis.size;
  }
  return offset_along;
}

bool Moves(const SubAxes& sub_axes, int axis) {
  return std::ranges::count(sub_axes, axis, &DraftSubAxis::axis) > 0;
}

// Converts a fill or an outside value to the form that a draft holds: FP32 for a pixel type.
Word AsDrafted(DataType type, Word word) {
  return IsPixelType(type) ? Apply({Op::kCast, type, DataType::kFp32}, word) : word;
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
    if (type->rank() > kMaxStepAxes)
      return Unsupported("rank ", type->rank(), " is past ", kMaxStepAxes);
    if (FreeProduct(type->shape) > INT32_MAX) {
      return Invalid(ToString(*type), " has more elements than the ", INT32_MAX,
                     " that an image operator takes");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckTaps(int axis, int64_t positions, int64_t taps) {
  if (positions <= kMaxAxisTaps / std::max<int64_t>(taps, 1)) return absl::OkStatus();
  return Invalid("axis ", axis, " would have ", positions, " positions of ", taps,
                 " taps each; the limit is ", kMaxAxisTaps, " taps in all");
}

FilterBuilder::FilterBuilder(const TensorType& input) {
  draft_.input_type = draft_.type = input.dtype;
  // Padding gives an empty input a full output, whose taps must not step away from its address.
  const Shape strides =
      Product(input.shape) == 0 ? Shape(input.shape.size(), 0) : DenseStrides(input.shape);
  for (int axis = 0; axis < input.rank(); ++axis) {
    draft_.axes.push_back({input.shape[axis], strides[axis]});
    draft_.sub_axes.push_back({{input.shape[axis], axis}});
  }
}

bool FilterBuilder::Transpose(std::span<const int64_t> permutation) {
  const std::vector<SubAxes> before = draft_.sub_axes;
  for (size_t i = 0; i < permutation.size(); ++i) draft_.sub_axes[i] = before[permutation[i]];
  return true;
}

bool FilterBuilder::Reshape(std::span<const int64_t> shape) {
  std::deque<DraftSubAxis> flat;
  for (const DraftSubAxis& sub_axis : std::views::join(draft_.sub_axes)) {
    if (sub_axis.size == 1) continue;
    if (!flat.empty() && flat.back().axis == sub_axis.axis &&
        flat.back().step == sub_axis.size * sub_axis.step) {
      flat.back() = {flat.back().size * sub_axis.size, sub_axis.axis, sub_axis.step};
    } else {
      flat.push_back(sub_axis);
    }
  }
  draft_.sub_axes.assign(shape.size(), {});
  int count = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    for (int64_t wanted = shape[axis]; wanted > 1; ++count) {
      DraftSubAxis& next = flat.front();
      const int64_t taken = std::min(wanted, next.size);
      if (wanted % taken != 0 || next.size % taken != 0) return false;
      wanted /= taken;
      next.size /= taken;
      draft_.sub_axes[axis].push_back({taken, next.axis, next.step * next.size});
      if (next.size == 1) flat.pop_front();
    }
  }
  return count <= FilterStep::kMaxSubAxes;
}

bool FilterBuilder::Slice(int axis, int64_t first, int64_t count, int64_t step) {
  if (count == SizeOf(draft_.sub_axes[axis]) && (step == 1 || count == 1)) return true;
  if (draft_.sub_axes[axis].size() > 1 && !Regroup()) return false;
  DraftSubAxis& sub_axis = draft_.sub_axes[axis][0];
  draft_.axes[sub_axis.axis].base += first * sub_axis.step;
  sub_axis = {count, sub_axis.axis, count > 1 ? sub_axis.step * step : 1};
  return true;
}

bool FilterBuilder::Select(int axis, const std::vector<int64_t>& positions, Word fill) {
  if (!IsWholeAxis(axis) && !Regroup()) return false;
  DraftSubAxis& sub_axis = draft_.sub_axes[axis][0];
  DraftAxis& source = draft_.axes[sub_axis.axis];
  if (std::ssize(positions) * source.taps > kMaxAxisTaps) return false;
  std::vector<int64_t> places = positions;
  std::vector<DraftTap> table;
  for (int64_t& place : places) {
    if (place >= 0) place = source.base + place * sub_axis.step;
    for (int64_t tap = 0; tap < source.taps; ++tap)
      table.push_back(place < 0 ? DraftTap{Tap::kFilled} : source.TapAt(place, tap));
  }
  source = {std::ssize(places), 0, 0, source.taps, source.has_windows, std::move(table)};
  sub_axis = {source.size, sub_axis.axis};
  if (sub_axis.axis == draft_.channel_axis) SelectChannels(places);
  return std::ranges::min(positions) >= 0 || SetFill(fill);
}

bool FilterBuilder::AddArithmetic(ElementOp element_op, int axis, DataType result) {
  if (element_op.scale_biases.size() > 1 && !SpreadOverChannels(element_op.scale_biases, axis))
    return false;
  const bool computes = element_op.stage.scaling != PixelStage::Scaling::kNone;
  draft_.type = result;
  if (!Append(element_op)) return false;
  const bool rounds_to_half = computes && exact_ && result == DataType::kFp16;
  return !rounds_to_half || Append(*ElementOp::Of({Op::kCast, DataType::kFp32, result}));
}

bool FilterBuilder::Filter(Reducer reducer, std::vector<Windows> windows, Word fill) {
  if (!Regroup()) return false;
  if (!PixelOpsMayFollow(reducer, windows)) draft_.before = std::exchange(draft_.after, {});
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
    draft_.sub_axes[along.axis][0].size = axis.size;
  }
  draft_.reducer = reducer;
  if (reducer == Reducer::kArgMax) draft_.type = DataType::kInt64;
  const DataType type = draft_.type;
  if (reducer == Reducer::kMax || !IsPixelType(type) || (IsFloat(type) && !exact_)) return true;
  ElementOp rounding = *ElementOp::Of({Op::kCast, DataType::kFp32, type});
  if (!IsFloat(type)) rounding.stage.rounding = PixelStage::Rounding::kNearest;
  return Append(rounding);
}

bool FilterBuilder::Reduce(Reducer reducer, const std::vector<bool>& reduced) {
  reduction_ = EncodeReduction(draft_, reducer, reduced);
  return reduction_.has_value();
}

bool FilterBuilder::IsWholeAxis(int output_axis) const {
  const SubAxes& sub_axes = draft_.sub_axes[output_axis];
  return sub_axes.size() == 1 && std::ranges::count_if(draft_.sub_axes, [&](const SubAxes& other) {
                                   return Moves(other, sub_axes[0].axis);
                                 }) == 1;
}

// Rebuilds the draft so that each output axis is exactly one filter axis. Fails if windows have
// been applied, or if an input offset is not a sum of one term for each output axis.
bool FilterBuilder::Regroup() {
  if (draft_.reducer != Reducer::kCopy) return false;
  int channel_output = -1;
  for (int axis = 0; axis < std::ssize(draft_.axes); ++axis) {
    const DraftAxis& source = draft_.axes[axis];
    const auto moves = [&](const SubAxes& sub_axes) { return Moves(sub_axes, axis); };
    const auto movers = std::ranges::count_if(draft_.sub_axes, moves);
    if ((!source.table.empty() || axis == draft_.channel_axis) && movers != 1) return false;
    if (source.table.empty()) draft_.origin += source.base * source.stride;
    if (axis == draft_.channel_axis) {
      channel_output =
          static_cast<int>(std::ranges::find_if(draft_.sub_axes, moves) - draft_.sub_axes.begin());
    }
  }
  std::vector<DraftAxis> axes(draft_.sub_axes.size());
  for (int i = 0; i < std::ssize(axes); ++i) {
    if (!RegroupAxis(i, axes[i])) return false;
  }
  if (channel_output >= 0) {
    if (axes[channel_output].size > kMaxAxisTaps) return false;
    std::vector<int64_t> channels(axes[channel_output].size, draft_.axes[draft_.channel_axis].base);
    for (int64_t i = 0; i < std::ssize(channels); ++i)
      channels[i] += OffsetAlong(draft_.sub_axes[channel_output], i, draft_.channel_axis);
    SelectChannels(channels);
  }
  draft_.channel_axis = channel_output;
  draft_.axes = std::move(axes);
  for (int i = 0; i < std::ssize(draft_.axes); ++i) draft_.sub_axes[i] = {{draft_.axes[i].size, i}};
  return true;
}

bool FilterBuilder::RegroupAxis(int output_axis, DraftAxis& axis) const {
  const SubAxes& sub_axes = draft_.sub_axes[output_axis];
  axis.size = SizeOf(sub_axes);
  if (sub_axes.empty()) return true;
  if (sub_axes.size() == 1 && draft_.axes[sub_axes[0].axis].table.empty()) {
    axis.stride = draft_.axes[sub_axes[0].axis].stride * sub_axes[0].step;
    return true;
  }
  if (axis.size > kMaxAxisTaps) return false;
  axis.table.resize(axis.size);
  for (int index = 0; index < std::ssize(draft_.axes); ++index) {
    const DraftAxis& source = draft_.axes[index];
    if (!Moves(sub_axes, index)) continue;
    // The base of an axis without a table is in the origin already.
    const int64_t base = source.table.empty() ? 0 : source.base;
    for (int64_t i = 0; i < axis.size; ++i) {
      const DraftTap tap = source.TapAt(base + OffsetAlong(sub_axes, i, index));
      DraftTap& sum = axis.table[i];
      sum.offset = tap.inside() && sum.inside() ? sum.offset + tap.offset : Tap::kFilled;
    }
  }
  return true;
}

void FilterBuilder::SelectChannels(const std::vector<int64_t>& channels) {
  draft_.before.Select(channels);
  draft_.after.Select(channels);
  fenc::SelectChannels(draft_.outsides, channels);
  fenc::SelectChannels(draft_.fills, channels);
}

bool FilterBuilder::SetFill(Word fill) {
  fill = AsDrafted(draft_.type, fill);
  if (draft_.fills.empty()) draft_.fills = {fill};
  return std::ranges::count(draft_.fills, fill) == std::ssize(draft_.fills);
}

// Sets the value that taps outside the input read. Elements that an earlier operator filled become
// such taps too, so it fails if windows also have padding of another value.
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

// Reindexes ScaleBiases from an axis of the output to the filter's channel axis.
bool FilterBuilder::SpreadOverChannels(std::vector<ScaleBias>& scale_biases, int output_axis) {
  const SubAxes& own = draft_.sub_axes[output_axis];
  const int axis = own[0].axis;
  if (std::ranges::count(own, axis, &DraftSubAxis::axis) < std::ssize(own)) return false;
  if (draft_.channel_axis >= 0 && draft_.channel_axis != axis) return false;
  draft_.channel_axis = axis;
  if (draft_.channels() > kMaxAxisTaps / PixelOps::kMaxStages) return false;

  SubAxes others;
  for (const SubAxes& sub_axes : draft_.sub_axes) {
    const auto is_on_axis = [&](const DraftSubAxis& sub_axis) { return sub_axis.axis == axis; };
    if (&sub_axes != &own) std::ranges::copy_if(sub_axes, std::back_inserter(others), is_on_axis);
  }
  std::vector<ScaleBias> spread(draft_.channels(), scale_biases[0]);
  for (int64_t other = 0; other < SizeOf(others); ++other) {
    const int64_t start = draft_.axes[axis].base + OffsetAlong(others, other, axis);
    for (int64_t i = 0; i < std::ssize(scale_biases); ++i)
      spread[start + OffsetAlong(own, i, axis)] = scale_biases[i];
  }
  scale_biases = std::move(spread);
  return true;
}

bool FilterBuilder::Append(const ElementOp& element_op) {
  std::vector<Word>& fills = draft_.fills;
  if (fills.size() == 1) fills.resize(element_op.scale_biases.size(), Word{fills[0]});
  for (size_t channel = 0; channel < fills.size(); ++channel) {
    auto value = FromWord<float>(fills[channel]);
    element_op.stage.Apply(&value, 1,
                           [&](int) { return OfChannel(element_op.scale_biases, channel); });
    fills[channel] = ToWord(value);
  }
  return draft_.after.Append(element_op, exact_);
}

// Whether the arithmetic so far may move after the windows. There it runs once for each output
// element, not once for each tap.
bool FilterBuilder::PixelOpsMayFollow(Reducer reducer, const std::vector<Windows>& windows) const {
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
