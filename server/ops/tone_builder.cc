#include "server/ops/tone_builder.h"

#include <algorithm>
#include <cmath>

namespace fenc {
namespace {

using Rounding = ToneStage::Rounding;
using Scaling = ToneStage::Scaling;

std::optional<Adjustment> CastOf(Function function) {
  if (function.result == DType::kFloat32) return Adjustment{};
  if (function.result == DType::kFloat16) return Adjustment{{.rounding = Rounding::kToHalf}};
  if (!IsFloat(function.operand)) return std::nullopt;  // It wraps.
  const float low = function.result == DType::kInt8 ? -128 : 0;
  return Adjustment{{Scaling::kNone, Rounding::kToInteger, true, low, low + 255}};
}

Gain GainOf(Op op, float constant, bool constant_first) {
  if (op == Op::kMul || op == Op::kDiv) return {.scale = constant};
  if (op == Op::kAdd) return {.bias = constant};
  return constant_first ? Gain{-1, constant} : Gain{.bias = -constant};
}

// Reordering such a gain can cause neither an overflow nor much cancellation.
bool IsModerate(const Gain& gain) {
  constexpr float kLargestScale = 1e12F;
  constexpr float kLargestBias = 256;
  return std::abs(gain.scale) < kLargestScale && std::abs(gain.scale) > 1 / kLargestScale &&
         std::abs(gain.bias) <= kLargestBias;
}

std::vector<Gain> InTurn(const std::vector<Gain>& firsts, const std::vector<Gain>& seconds) {
  std::vector<Gain> both(std::max(firsts.size(), seconds.size()));
  for (size_t i = 0; i < both.size(); ++i) {
    const Gain first = OfChannel(firsts, i);
    const Gain second = OfChannel(seconds, i);
    both[i] = {first.scale * second.scale, std::fma(first.bias, second.scale, second.bias)};
  }
  return both;
}

bool OnlyScales(const ToneStage& stage) {
  return !stage.clamps && stage.rounding == Rounding::kNone;
}

}  // namespace

std::optional<Adjustment> Adjustment::Of(Function function, const std::vector<float>& constants,
                                         bool constants_first) {
  if (!IsPixelType(function.operand) || !IsPixelType(function.result)) return std::nullopt;
  const Op op = function.op;
  if (op == Op::kCast) return CastOf(function);
  if (op == Op::kMin || op == Op::kMax) {
    if (constants.size() != 1 || std::isnan(constants[0])) return std::nullopt;
    Adjustment clamp{{.clamps = true}};
    (op == Op::kMin ? clamp.stage.high : clamp.stage.low) = constants[0];
    return clamp;
  }
  if (!IsFloat(function.operand)) return std::nullopt;
  if (op == Op::kRound) return Adjustment{{.rounding = Rounding::kNearest}};
  if (op == Op::kFloor) return Adjustment{{.rounding = Rounding::kDown}};
  if (op == Op::kCeil) return Adjustment{{.rounding = Rounding::kUp}};
  if (op == Op::kNeg) return Adjustment{{Scaling::kMultiply}, {{.scale = -1}}};
  if (op < Op::kAdd || op > Op::kDiv || (op == Op::kDiv && constants_first)) return std::nullopt;
  Adjustment scaling{{op == Op::kDiv ? Scaling::kDivide : Scaling::kMultiply}, {}};
  for (const float constant : constants)
    scaling.gains.push_back(GainOf(op, constant, constants_first));
  return scaling;
}

bool ToneBuilder::Append(Adjustment next, bool exact) {
  const ToneStage stage = next.stage;
  if (stage.scaling != Scaling::kNone) {
    AppendScaling(std::move(next), exact);
  } else if (!OnlyScales(stage)) {
    if (empty() || stages_.back().stage.rounding != Rounding::kNone) stages_.emplace_back();
    ToneStage& last = stages_.back().stage;
    last.clamps |= stage.clamps;
    last.low = std::clamp(last.low, stage.low, stage.high);
    last.high = std::clamp(last.high, stage.low, stage.high);
    last.rounding = stage.rounding;
  }
  return stages_.size() <= Tone::kMostStages;
}

void ToneBuilder::AppendScaling(Adjustment next, bool exact) {
  const bool reorders = !exact && std::ranges::all_of(next.gains, IsModerate);
  if (reorders && next.stage.scaling == Scaling::kDivide) {
    next.stage.scaling = Scaling::kMultiply;
    for (Gain& gain : next.gains) gain.scale = 1 / gain.scale;
  }
  if (!empty() && OnlyScales(stages_.back().stage) && next.stage.scaling == Scaling::kMultiply) {
    Adjustment& last = stages_.back();
    const bool adds_the_missing_bias =
        std::ranges::all_of(next.gains, [](Gain gain) { return gain.scale == 1; }) &&
        std::ranges::all_of(last.gains,
                            [](Gain gain) { return gain.bias == 0 && std::signbit(gain.bias); });
    std::vector<Gain> both = InTurn(last.gains, next.gains);
    if (adds_the_missing_bias ||
        (reorders && last.stage.scaling == Scaling::kMultiply &&
         std::ranges::all_of(last.gains, IsModerate) && std::ranges::all_of(both, IsModerate))) {
      last.gains = std::move(both);
      return;
    }
  }
  stages_.push_back(std::move(next));
}

void ToneBuilder::Pick(const std::vector<int64_t>& channels) {
  for (Adjustment& adjustment : stages_) PickChannels(adjustment.gains, channels);
}

// Rounding to an integer does not keep the order, as it puts NaN, which beats all, at zero.
bool ToneBuilder::KeepsOrder() const {
  return std::ranges::all_of(stages_, [](const Adjustment& adjustment) {
    return adjustment.stage.rounding != Rounding::kToInteger &&
           std::ranges::all_of(adjustment.gains,
                               [](Gain gain) { return gain.scale > 0 && IsModerate(gain); });
  });
}

bool ToneBuilder::IsAffine() const {
  return std::ranges::all_of(stages_, [](const Adjustment& adjustment) {
    return OnlyScales(adjustment.stage) && std::ranges::all_of(adjustment.gains, IsModerate);
  });
}

Tone ToneBuilder::Encode(int64_t channels, DType stored_as, std::vector<Word>& coefficients) const {
  Tone tone{.channels = static_cast<int32_t>(channels),
            .first_gain = static_cast<int32_t>(coefficients.size())};
  for (const Adjustment& adjustment : stages_) {
    ToneStage stage = adjustment.stage;
    // Storing rounds in the same way.
    if (&adjustment == &stages_.back() && stored_as == DType::kFloat16 &&
        stage.rounding == Rounding::kToHalf) {
      stage.rounding = Rounding::kNone;
    }
    tone.stages[tone.size++] = stage;
    for (int64_t channel = 0; channel < channels; ++channel)
      coefficients.push_back(BitCast<Word>(OfChannel(adjustment.gains, channel)));
  }
  return tone;
}

}  // namespace fenc
