#include <algorithm>

#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/convolve.cc"
#include <hwy/foreach_target.h>  // Must precede highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace fenc::cpu::HWY_NAMESPACE {

// Works on a block of neighbouring output pixels at a time. One tap of one input channel is
// gathered for all of them, so the vectors run across pixels and are full however few the channels.
template <typename T>
class BlockConvolver {
 public:
  using Real = ComputeType<T>;
  static constexpr int kPixels = 64;
  static constexpr int kOutputs = 32;

  BlockConvolver(const ConvolveStep& step, const StepArgs& args)
      : step_(step),
        input_(static_cast<const T*>(args.inputs[0])),
        weights_(static_cast<const T*>(args.inputs[1])),
        bias_(step.has_bias ? static_cast<const T*>(args.inputs[2]) : nullptr),
        output_(static_cast<T*>(args.outputs[0])) {}

  void Run(Share share) {
    const auto& [z, y, x] = step_.axes;
    const auto [begin, end] = share.Of(step_.images * z.output * y.output);
    for (row_ = begin; row_ < end; ++row_) {
      for (left_ = 0; left_ < x.output; left_ += kPixels) {
        size_ = std::min<int64_t>(kPixels, x.output - left_);
        // Channels of several small groups are made together, to share the work of placing taps.
        const int64_t outputs = step_.output_channels();
        for (int64_t first = 0; first < outputs; first += kOutputs)
          MakeChannels(first, std::min(first + kOutputs, outputs));
      }
    }
  }

 private:
  void MakeChannels(int64_t first, int64_t end) {
    const auto& [z, y, x] = step_.axes;
    for (int64_t channel = first; channel < end; ++channel)
      std::fill_n(totals_[channel - first], kPixels, bias_ ? static_cast<Real>(bias_[channel]) : 0);
    const int64_t image = row_ / y.output / z.output;
    for (int64_t k = 0; k < x.kernel; ++k) {
      for (int i = 0; i < size_; ++i)
        columns_[i] = step_.Source(x, left_ + i, k) * step_.input_channels();
      for (int64_t line = 0; line < z.kernel * y.kernel; ++line) {
        const int64_t layer = step_.Source(z, row_ / y.output % z.output, line / y.kernel);
        const int64_t row = step_.Source(y, row_ % y.output, line % y.kernel);
        if (layer < 0 || row < 0) continue;
        const int64_t start = ((image * z.input + layer) * y.input + row) * x.input;
        AddTap(line * x.kernel + k, input_ + start * step_.input_channels(), first, end);
      }
    }
    T* target = output_ + (row_ * x.output + left_) * step_.output_channels();
    for (int i = 0; i < size_; ++i, target += step_.output_channels()) {
      for (int64_t channel = first; channel < end; ++channel)
        target[channel] = static_cast<T>(totals_[channel - first][i]);
    }
  }

  void AddTap(int64_t tap, const T* row, int64_t first, int64_t end) {
    const int64_t width = step_.group_outputs;
    for (int64_t group = first / width; group * width < end; ++group) {
      for (int64_t from = 0; from < step_.group_inputs; ++from) {
        const T* source = row + group * step_.group_inputs + from;
        for (int i = 0; i < size_; ++i)
          values_[i] = columns_[i] < 0 ? 0 : static_cast<Real>(source[columns_[i]]);
        for (int64_t channel = std::max(first, group * width);
             channel < std::min(end, (group + 1) * width); ++channel) {
          const auto weight = static_cast<Real>(
              weights_[step_.WeightAt(group, tap, from, channel - group * width)]);
          Real* HWY_RESTRICT totals = totals_[channel - first];
          for (int i = 0; i < kPixels; ++i) totals[i] += values_[i] * weight;
        }
      }
    }
  }

  const ConvolveStep step_;
  const T* input_;
  const T* weights_;
  const T* bias_;
  T* output_;
  int64_t row_ = 0;
  int64_t left_ = 0;
  int64_t size_ = 0;
  int64_t columns_[kPixels];
  alignas(64) Real values_[kPixels] = {};
  alignas(64) Real totals_[kOutputs][kPixels];
};

void Convolve(const ConvolveStep& step, const StepArgs& args) {
  WithFloatType(step.type, [&]<typename T>(T) { BlockConvolver<T>(step, args).Run(args.share); });
}

}  // namespace fenc::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fenc::cpu {

HWY_EXPORT(Convolve);

void Run(const ConvolveStep& step, const StepArgs& args) {
  HWY_DYNAMIC_DISPATCH(Convolve)(step, args);
}

}  // namespace fenc::cpu
#endif
