#include "engine/ops/pixel_ops_builder.h"

#include <algorithm>
#include <cmath>

namespace fenc {
namespace {

using Rounding = PixelStage::Rounding;
using Scaling = PixelStage::Scaling;

std::optional<ElementOp> CastOf(Function function) {
  if (function.result == DataType::kFp32) return ElementOp{};
  if (function.result == DataType::kFp16) return ElementOp{{.rounding = Rounding::kToHalf}};
  if (!IsFloat(function.operand)) return std::nullopt;  // Integer casts wrap; stages cannot.
  const float low = function.result == DataType::kInt8 ? -128 : 0;
  return ElementOp{{Scaling::kNone, Rounding::kToInteger, true, low, low + 255}};
}

ScaleBias ScaleBiasOf(Op op, float constant, bool constant_first) {
  if (op == Op::kMul || op == Op::kDiv) return {.scale = constant};
  if (op == Op::kAdd) return {.bias = constant};
  return constant_first ? ScaleBias{-1, constant} : ScaleBias{.bias = -constant};
}

// Whether its size is moderate enough that reordering it causes no overflow and little
// cancellation.
bool IsModerate(const ScaleBias& scale_bias) {
  constexpr float kLargestScale = 1e12F;
  constexpr float kLargestBias = 256;
  return std::abs(scale_bias.scale) < kLargestScale &&
         std::abs(scale_bias.scale) > 1 / kLargestScale &&
         std::abs(scale_bias.bias) <= kLargestBias;
}

std::vector<ScaleBias> InTurn(const std::vector<ScaleBias>& firsts,
                              const std::vector<ScaleBias>& seconds) {
  std::vector<ScaleBias> both(std::max(firsts.size(), seconds.size()));
  for (size_t i = 0; i < both.size(); ++i) {
    const ScaleBias first = OfChannel(firsts, i);
    const ScaleBias second = OfChannel(seconds, i);
    both[i] = {first.scale * second.scale, std::fma(first.bias, second.scale, second.bias)};
  }
  return both;
}

bool OnlyScales(const PixelStage& stage) {
  return !stage.clamps && stage.rounding == Rounding::kNone;
}

}  // namespace

std::optional<ElementOp> ElementOp::Of(Function function, const std::vector<float>& constants,
                                       bool constants_first) {
  if (!IsPixelType(function.operand) || !IsPixelType(function.result)) return std::nullopt;
  const Op op = function.op;
  if (op == Op::kCast) return CastOf(function);
  if (op == Op::kMin || op == Op::kMax) {
    if (constants.size() != 1 || std::isnan(constants[0])) return std::nullopt;
    ElementOp clamp{{.clamps = true}};
    (op == Op::kMin ? clamp.stage.high : clamp.stage.low) = constants[0];
    return clamp;
  }
  if (!IsFloat(function.operand)) return std::nullopt;
  if (op == Op::kRound) return ElementOp{{.rounding = Rounding::kNearest}};
  if (op == Op::kFloor) return ElementOp{{.rounding = Rounding::kDown}};
  if (op == Op::kCeil) return ElementOp{{.rounding = Rounding::kUp}};
  if (op == Op::kNeg) return ElementOp{{Scaling::kMultiply}, {{.scale = -1}}};
  const bool is_linear =
      op == Op::kAdd || op == Op::kSub || op == Op::kMul || (op == Op::kDiv && !constants_first);
  if (!is_linear) return std::nullopt;
  ElementOp scaling{{op == Op::kDiv ? Scaling::kDivide : Scaling::kMultiply}, {}};
  for (const float constant : constants)
    scaling.scale_biases.push_back(ScaleBiasOf(op, constant, constants_first));
  return scaling;
}

bool PixelOpsBuilder::Append(ElementOp next, bool exact) {
  const PixelStage stage = next.stage;
  if (stage.scaling != Scaling::kNone) {
    AppendScaling(std::move(next), exact);
  } else if (!OnlyScales(stage)) {
    if (empty() || stages_.back().stage.rounding != Rounding::kNone) stages_.emplace_back();
    PixelStage& last = stages_.back().stage;
    last.clamps |= stage.clamps;
    last.low = std::clamp(last.low, stage.low, stage.high);
    last.high = std::clamp(last.high, stage.low, stage.high);
    last.rounding = stage.rounding;
  }
  return stages_.size() <= PixelOps::kMaxStages;
}

void PixelOpsBuilder::AppendScaling(ElementOp next, bool exact) {
  const bool reorders = !exact && std::ranges::all_of(next.scale_biases, IsModerate);
  if (reorders && next.stage.scaling == Scaling::kDivide) {
    next.stage.scaling = Scaling::kMultiply;
    for (ScaleBias& scale_bias : next.scale_biases) scale_bias.scale = 1 / scale_bias.scale;
  }
  if (!empty() && OnlyScales(stages_.back().stage) && next.stage.scaling == Scaling::kMultiply) {
    ElementOp& last = stages_.back();
    const bool adds_the_missing_bias =
        std::ranges::all_of(next.scale_biases,
                            [](ScaleBias scale_bias) { return scale_bias.scale == 1; }) &&
        std::ranges::all_of(last.scale_biases, [](ScaleBias scale_bias) {
          return scale_bias.bias == 0 && std::signbit(scale_bias.bias);
        });
    std::vector<ScaleBias> both = InTurn(last.scale_biases, next.scale_biases);
    if (adds_the_missing_bias || (reorders && last.stage.scaling == Scaling::kMultiply &&
                                  std::ranges::all_of(last.scale_biases, IsModerate) &&
                                  std::ranges::all_of(both, IsModerate))) {
      last.scale_biases = std::move(both);
      return;
    }
  }
  stages_.push_back(std::move(next));
}

void PixelOpsBuilder::Select(const std::vector<int64_t>& channels) {
  for (ElementOp& element_op : stages_) SelectChannels(element_op.scale_biases, channels);
}

// A cast to an integer breaks the order: NaN wins every maximum, but is cast to zero.
bool PixelOpsBuilder::KeepsOrder() const {
  return std::ranges::all_of(stages_, [](const ElementOp& element_op) {
    return element_op.stage.rounding != Rounding::kToInteger &&
           std::ranges::all_of(element_op.scale_biases, [](ScaleBias scale_bias) {
             return scale_bias.scale > 0 && IsModerate(scale_bias);
           });
  });
}

bool PixelOpsBuilder::IsAffine() const {
  return std::ranges::all_of(stages_, [](const ElementOp& element_op) {
    return OnlyScales(element_op.stage) && std::ranges::all_of(element_op.scale_biases, IsModerate);
  });
}

PixelOps PixelOpsBuilder::Encode(int64_t channels, DataType stored_as,
                                 std::vector<Word>& coefficients) const {
  PixelOps pixel_ops{.channels = static_cast<int32_t>(channels),
                     .first_scale_bias = static_cast<int32_t>(coefficients.size())};
  for (const ElementOp& element_op : stages_) {
    PixelStage stage = element_op.stage;
    // A final rounding to FP16 is redundant, since the store does it.
    if (&element_op == &stages_.back() && stored_as == DataType::kFp16 &&
        stage.rounding == Rounding::kToHalf) {
      stage.rounding = Rounding::kNone;
    }
    pixel_ops.stages[pixel_ops.size++] = stage;
    for (int64_t channel = 0; channel < channels; ++channel)
      coefficients.push_back(BitCast<Word>(OfChannel(element_op.scale_biases, channel)));
  }
  return pixel_ops;
}

}  // namespace fenc
