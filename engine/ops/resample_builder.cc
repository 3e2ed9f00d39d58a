#include "engine/ops/resample_builder.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <ranges>
#include <tuple>

#include "base/checked.h"
#include "kernels/core/function.h"

namespace fenc {
namespace {

Word ConstantOf(const LevelOp& op, int channel) {
  return op.constants.empty() ? 0 : op.constants[op.constants.size() > 1 ? channel : 0];
}

// What is stored for a level, or for padding, once it has been through the operators.
uint32_t BitsAfter(std::span<const LevelOp> ops, int channel, Word word, DataType output) {
  for (const LevelOp& op : ops) {
    const Word constant = ConstantOf(op, channel);
    word = Narrow(op.function.result, op.constant_first ? Apply(op.function, constant, word)
                                                        : Apply(op.function, word, constant));
  }
  uint64_t bits = 0;
  StoreWord(output, &bits, 0, word);
  return static_cast<uint32_t>(bits);
}

// The last table is kept, as every size of image that a model is sent has the same one.
const std::vector<int32_t>& LevelTable(const std::vector<LevelOp>& ops, int channels,
                                       DataType output) {
  thread_local std::vector<LevelOp> last_ops;
  thread_local std::vector<int32_t> table;
  if (ops == last_ops && std::ssize(table) == int64_t{channels} * kLevels) return table;
  last_ops = ops;
  table.resize(int64_t{channels} * kLevels);
  for (int i = 0; i < std::ssize(table); ++i)
    table[i] = static_cast<int32_t>(BitsAfter(ops, i / kLevels, i % kLevels, output));
  return table;
}

// OpenCV has the weights of its two taps in FP32, and rounds them to even.
int64_t OpenCvWeights(const ResizeAxis& axis, int64_t position, std::span<int32_t> weights) {
  const double scale = 1 / (axis.length / static_cast<double>(axis.input));
  const float at =
      std::clamp(static_cast<float>((static_cast<double>(position) + 0.5) * scale - 0.5), 0.0F,
                 static_cast<float>(axis.input - 1));
  const int64_t first = std::min(static_cast<int64_t>(at), axis.input - std::ssize(weights));
  const float second = at - static_cast<float>(first);
  weights[0] = static_cast<int32_t>(std::rint((1 - second) * (1 << kOpenCvBits)));
  if (weights.size() > 1) weights[1] = static_cast<int32_t>(std::rint(second * (1 << kOpenCvBits)));
  return first;
}

}  // namespace

bool LevelOp::operator==(const LevelOp& other) const {
  const auto parts = [](const LevelOp& op) {
    return std::tie(op.function.op, op.function.operand, op.function.result, op.constants,
                    op.constant_first);
  };
  return parts(*this) == parts(other);
}

std::optional<int> RowAxisOf(const Shape& input, std::span<const ResizeAxis> axes) {
  const auto rank = static_cast<int>(input.size());
  for (const int rows : {rank - 3, rank - 2}) {
    const auto fits = [&](const ResizeAxis& axis) {
      return !axis.changes() || axis.axis == rows || axis.axis == rows + 1;
    };
    const bool has_few_channels = rows == rank - 2 || input.back() <= kMaxResampleChannels;
    if (rows >= 0 && has_few_channels && std::ranges::all_of(axes, fits)) return rows;
  }
  return std::nullopt;
}

ResampleBuilder::ResampleBuilder(const Shape& source) : order_(source.size()) {
  axes_.reserve(source.size());
  for (const int64_t size : source)
    axes_.push_back({.source_size = size, .size = size, .end = size});
  std::iota(order_.begin(), order_.end(), 0);
}

void ResampleBuilder::Transpose(std::span<const int64_t> permutation) {
  const std::vector<int> before = order_;
  std::ranges::transform(permutation, order_.begin(), [&](int64_t axis) { return before[axis]; });
}

// It may only add or drop axes of size 1.
bool ResampleBuilder::Reshape(const Shape& shape) {
  std::erase_if(order_, [&](int axis) { return axis == kAdded || axes_[axis].size == 1; });
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) {
      order_.insert(order_.begin() + static_cast<int64_t>(i), kAdded);
    } else if (i == order_.size() || axes_[order_[i]].size != shape[i]) {
      return false;
    }
  }
  return true;
}

// Only the channels may be reversed, which Finish checks.
bool ResampleBuilder::Reverse(int axis) {
  if (order_[axis] != kAdded) axes_[order_[axis]].reversed ^= true;
  return order_[axis] == kAdded || axes_[order_[axis]].is_whole();
}

bool ResampleBuilder::Window(int axis, int64_t first, int64_t size, Word fill) {
  if (order_[axis] == kAdded) return first == 0 && size == 1;
  Axis& along = axes_[order_[axis]];
  const bool pads = first < 0 || first + size > along.size;
  if (first == 0 && size == along.size) return true;
  if (along.reversed || (pads && !along.resize)) return false;
  if (pads && fill_.value_or(Fill{fill, ops_.size()}) != Fill{fill, ops_.size()}) return false;
  if (pads) fill_ = {fill, ops_.size()};
  along.shift += first;
  along.size = size;
  along.begin = std::clamp<int64_t>(along.begin - first, 0, size);
  along.end = std::clamp<int64_t>(along.end - first, 0, size);
  return along.begin < along.end;
}

bool ResampleBuilder::AddArithmetic(LevelOp op, int axis) {
  if (op.constants.size() > 1) {
    Axis& along = axes_[order_[axis]];
    along.has_constants = true;
    if (!along.is_whole()) return false;
    if (along.reversed) std::ranges::reverse(op.constants);
  }
  ops_.push_back(std::move(op));
  return true;
}

bool ResampleBuilder::Resize(const Shape& input, std::span<const ResizeAxis> axes,
                             const ResizeMethod& method, ResampleRounding rounding) {
  const std::optional<int> rows = RowAxisOf(input, axes);
  if (!rows || row_axis_ != kAdded || (rounding != ResampleRounding::kNone && !ops_.empty()))
    return false;
  row_axis_ = order_[*rows];
  if (row_axis_ == kAdded || order_[*rows + 1] != row_axis_ + 1) return false;
  method_ = method;
  rounding_ = rounding;
  for (const int axis : {*rows, *rows + 1}) {
    Axis& along = axes_[order_[axis]];
    const auto listed = std::ranges::find(axes, axis, &ResizeAxis::axis);
    along.resize = listed != axes.end()
                       ? *listed
                       : ResizeAxis{axis, along.size, along.size, static_cast<double>(along.size)};
    along.cropped = std::exchange(along.shift, 0);
    along.size = along.end = along.resize->output;
  }
  return true;
}

// The source's axes must be any number for the images, then rows, columns, and perhaps channels.
bool ResampleBuilder::PlaceAxes(ResampleStep& step) const {
  const int channel_axis = row_axis_ + 2;
  if (std::ssize(axes_) > channel_axis + 1) return false;
  const Axis channels = channel_axis < std::ssize(axes_) ? axes_[channel_axis] : Axis{1, 1};
  if (!channels.is_whole() || channels.size > kMaxResampleChannels) return false;
  step.channel_count = static_cast<int32_t>(channels.size);

  std::vector<int64_t> strides(channel_axis + 1);
  int64_t stride = 1;
  for (const int axis : std::views::reverse(order_)) {
    if (axis != kAdded) strides[axis] = std::exchange(stride, stride * axes_[axis].size);
  }
  const int64_t image = axes_[row_axis_].size * axes_[row_axis_ + 1].size * channels.size;
  for (int axis = row_axis_ + 1; axis >= 0; --axis) {
    const Axis& along = axes_[axis];
    if (along.has_constants || (along.reversed && along.source_size > 1)) return false;
    if (axis >= row_axis_) continue;
    if (!along.is_whole() || (along.size > 1 && strides[axis] != step.images * image)) return false;
    step.images *= along.size;
  }
  step.rows.stride = static_cast<int32_t>(strides[row_axis_]);
  step.columns.stride = static_cast<int32_t>(strides[row_axis_ + 1]);
  for (int i = 0; i < step.channel_count; ++i) {
    const int64_t place = channels.reversed ? step.channel_count - 1 - i : i;
    step.channels[i].offset = static_cast<int32_t>(place * strides[channel_axis]);
  }
  return true;
}

// With no rounding there are no levels to look up, so all the arithmetic must come to one scale and
// bias for each channel. That moves some of it past the Resize, which changes the last bits.
bool ResampleBuilder::SetScales(ResampleStep& step) const {
  // Beyond these, the new order could overflow or cancel where the model's did not.
  constexpr double kLargestScale = 1e12;
  constexpr double kLargestBias = 256;
  for (int channel = 0; channel < step.channel_count; ++channel) {
    double scale = 1;
    double bias = 0;
    for (const LevelOp& op : ops_) {
      const Op kind = op.function.op;
      const double constant = FromWord<float>(ConstantOf(op, channel));
      const bool is_last_cast = kind == Op::kCast && &op == &ops_.back();
      if (!IsFloat(op.function.result) || (op.function.result != DataType::kFp32 && !is_last_cast))
        return false;
      if (kind == Op::kMul || (kind == Op::kDiv && !op.constant_first)) {
        scale *= kind == Op::kMul ? constant : 1 / constant;
        bias *= kind == Op::kMul ? constant : 1 / constant;
      } else if (kind == Op::kSub && op.constant_first) {
        std::tie(scale, bias) = std::pair(-scale, constant - bias);
      } else if (kind == Op::kAdd || kind == Op::kSub) {
        bias += kind == Op::kAdd ? constant : -constant;
      } else if (kind != Op::kCast) {
        return false;
      }
      const bool is_moderate = std::abs(scale) < kLargestScale &&
                               std::abs(scale) > 1 / kLargestScale &&
                               std::abs(bias) <= kLargestBias;
      if (!is_moderate) return false;
    }
    step.channels[channel].scale = static_cast<float>(std::ldexp(scale, -kPillowBits));
    step.channels[channel].bias = static_cast<float>(bias);
  }
  return !exact_;
}

void ResampleBuilder::AddTaps(const Axis& axis, bool is_columns, ResampleAxis& encoded,
                              std::vector<int32_t>& words) const {
  const ResizeAxis& resize = *axis.resize;
  const int64_t taps = resize.changes() ? resize.MaxTaps(method_) : 1;
  const int64_t positions = axis.end - axis.begin;
  encoded.source_size = static_cast<int32_t>(axis.source_size);
  encoded.size = static_cast<int32_t>(axis.size);
  encoded.begin = static_cast<int32_t>(axis.begin);
  encoded.end = static_cast<int32_t>(axis.end);
  encoded.taps = static_cast<int32_t>(is_columns ? RoundUp(taps, 4) : taps);
  encoded.firsts = static_cast<int32_t>(words.size());
  encoded.weights = static_cast<int32_t>(RoundUp(encoded.firsts + positions, 4));
  words.resize(encoded.weights + positions * encoded.taps);

  std::vector<double> exact(taps, 1);
  for (int64_t i = 0; i < positions; ++i) {
    const std::span<int32_t> weights(&words[encoded.weights + i * encoded.taps], taps);
    int64_t first = axis.begin + i + axis.shift;
    if (rounding_ == ResampleRounding::kOpenCv) {
      first = OpenCvWeights(resize, first, weights);
    } else {
      if (resize.changes()) first = *resize.WeightsAt(method_, first, exact);
      const bool as_floats = rounding_ == ResampleRounding::kNone && !is_columns;
      std::ranges::transform(exact, weights.begin(), [&](double weight) {
        return as_floats
                   ? std::bit_cast<int32_t>(static_cast<float>(weight))
                   : static_cast<int32_t>(weight * (1 << kPillowBits) + (weight < 0 ? -0.5 : 0.5));
      });
      // So that a flat picture stays flat.
      if (rounding_ == ResampleRounding::kNone && is_columns) {
        *std::ranges::max_element(weights) +=
            (1 << kPillowBits) - std::reduce(weights.begin(), weights.end());
      }
    }
    words[encoded.firsts + i] = static_cast<int32_t>(axis.cropped + first);
  }
  encoded.first_read = words[encoded.firsts];
  encoded.end_read = static_cast<int32_t>(words[encoded.firsts + positions - 1] + taps);
  // From here on, each two words of a column's weights are a FourWeights::Pair.
  for (size_t i = encoded.weights; is_columns && i < words.size(); i += 2) {
    const auto low = [&](size_t at) {
      return static_cast<int16_t>(words[at] & ((1 << kLowWeightBits) - 1));
    };
    const auto high = [&](size_t at) { return static_cast<int16_t>(words[at] >> kLowWeightBits); };
    const FourWeights::Pair pair{{low(i), low(i + 1)}, {high(i), high(i + 1)}};
    std::memcpy(&words[i], &pair, sizeof(pair));
  }
}

std::optional<LoweredStep> ResampleBuilder::Finish() const {
  ResampleStep step{.rounding = rounding_,
                    .output_type = ops_.empty() ? DataType::kUint8 : ops_.back().function.result};
  step.output_size = SizeOf(step.output_type);
  const bool rounds = rounding_ != ResampleRounding::kNone;
  if (row_axis_ == kAdded || !PlaceAxes(step) || (!rounds && !SetScales(step))) return std::nullopt;
  const auto lost = [&](int axis) {
    return axes_[axis].resize->input - axes_[axis].resize->output;
  };
  step.height_first = as_pillow_13_ && rounding_ == ResampleRounding::kPillow &&
                      lost(row_axis_) > std::max<int64_t>(2 * lost(row_axis_ + 1), 0);
  for (int channel = 0; fill_ && channel < step.channel_count; ++channel) {
    step.channels[channel].fill =
        BitsAfter(std::span(ops_).subspan(fill_->first_op), channel, fill_->word, step.output_type);
  }
  std::vector<int32_t> words;
  if (rounds) words = LevelTable(ops_, step.channel_count, step.output_type);
  AddTaps(axes_[row_axis_], /*is_columns=*/false, step.rows, words);
  AddTaps(axes_[row_axis_ + 1], /*is_columns=*/true, step.columns, words);
  return LoweredStep{.step = step, .coefficients = HostBuffer::Of(std::move(words))};
}

}  // namespace fenc
