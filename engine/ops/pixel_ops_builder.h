// Folds pointwise operators into as few PixelStages as give the same result.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/core/function.h"
#include "kernels/core/pixel_ops.h"

namespace fenc {

// One channel's value. A list of one value serves every channel.
template <typename T>
const T& OfChannel(const std::vector<T>& values, size_t channel) {
  return values[values.size() == 1 ? 0 : channel];
}

// Keeps the values of the listed channels. A negative channel is padding, so any value will do.
template <typename T>
void SelectChannels(std::vector<T>& values, const std::vector<int64_t>& channels) {
  if (values.size() <= 1) return;
  std::vector<T> picked;
  picked.reserve(channels.size());
  for (const int64_t channel : channels) picked.push_back(values[channel < 0 ? 0 : channel]);
  values = std::move(picked);
}

struct ElementOp {
  // The stage for a function of a tensor and optional constants; `constants_first` makes those its
  // first operand. Returns nothing if a PixelStage cannot compute it.
  static std::optional<ElementOp> Of(Function function, const std::vector<float>& constants = {},
                                     bool constants_first = false);

  PixelStage stage;
  std::vector<ScaleBias> scale_biases = {{}};
};

class PixelOpsBuilder {
 public:
  // Unless `exact`, arithmetic may be reordered. Returns false if there are too many stages.
  bool Append(ElementOp next, bool exact);
  void Select(const std::vector<int64_t>& channels);

  bool empty() const { return stages_.empty(); }
  // Whether the stages keep the order of values, and so may run after a maximum, not before it.
  bool KeepsOrder() const;
  // Whether the stages only scale and shift, and so commute with a weighted mean up to rounding.
  bool IsAffine() const;

  // Returns the stages as a step holds them, and appends their ScaleBiases to its coefficients.
  PixelOps Encode(int64_t channels, DataType stored_as, std::vector<Word>& coefficients) const;

 private:
  void AppendScaling(ElementOp next, bool exact);

  std::vector<ElementOp> stages_;
};

}  // namespace fenc
