// Gathers pointwise operators into as few ToneStages as give the same result.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "kernels/core/function.h"
#include "kernels/core/pixel_ops.h"

namespace fenc {

// Values that are the same for every channel are held once.
template <typename T>
const T& OfChannel(const std::vector<T>& values, size_t channel) {
  return values[values.size() == 1 ? 0 : channel];
}

// The values of the listed channels. A negative one has no value of its own, and takes any.
template <typename T>
void PickChannels(std::vector<T>& values, const std::vector<int64_t>& channels) {
  if (values.size() <= 1) return;
  std::vector<T> picked;
  picked.reserve(channels.size());
  for (const int64_t channel : channels) picked.push_back(values[channel < 0 ? 0 : channel]);
  values = std::move(picked);
}

struct Adjustment {
  // A function of a tensor and perhaps constants, which may be its first operand. Gives nothing if
  // it is no stage.
  static std::optional<Adjustment> Of(Function function, const std::vector<float>& constants = {},
                                      bool constants_first = false);

  PixelStage stage;
  std::vector<ScaleBias> scale_biases = {{}};
};

class PixelOpsBuilder {
 public:
  // Unless `exact`, arithmetic may be reordered. Returns false if there are too many stages.
  bool Append(Adjustment next, bool exact);
  void Pick(const std::vector<int64_t>& channels);

  bool empty() const { return stages_.empty(); }
  // Whether it may follow a maximum instead of preceding it.
  bool KeepsOrder() const;
  // Whether, rounding apart, it may follow a weighted mean instead of preceding it.
  bool IsAffine() const;

  // Appends the scale_biases to a step's coefficients.
  PixelOps Encode(int64_t channels, DataType stored_as, std::vector<Word>& coefficients) const;

 private:
  void AppendScaling(Adjustment next, bool exact);

  std::vector<Adjustment> stages_;
};

}  // namespace fenc
