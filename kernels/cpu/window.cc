#include <algorithm>

#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/window.cc"
#include <hwy/foreach_target.h>  // Must precede highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace fenc::cpu::HWY_NAMESPACE {

// Pools one output row at a time. The window's input rows are first reduced to a strip of column
// totals, which is one long vectorised loop however few the channels are.
template <typename Op>
class RowPooler {
 public:
  using T = typename Op::Element;
  using Total = typename Op::Total;
  static constexpr int64_t kStripElements = 8192;

  // How many output pixels one strip serves; 0 if even one window is too wide.
  static int64_t PixelsPerStrip(const WindowStep& step) {
    const WindowAxis& x = step.axes[2];
    const int64_t spare = kStripElements / step.channels - ((x.kernel - 1) * x.dilation + 1);
    return spare < 0 ? 0 : spare / x.stride + 1;
  }

  explicit RowPooler(const WindowStep& step) : step_(step) {}

  void Run(const T* input, T* output) {
    const auto& [z, y, x] = step_.axes;
    const int64_t pixels = PixelsPerStrip(step_);
    for (int64_t image = 0; image < step_.images; ++image) {
      const T* source = input + image * step_.InputPixels() * step_.channels;
      for (int64_t row = 0; row < z.output * y.output; ++row) {
        z_ = z.TapsAt(row / y.output, step_.count_padding);
        y_ = y.TapsAt(row % y.output, step_.count_padding);
        for (int64_t begin = 0; begin < x.output; begin += pixels) {
          const int64_t end = std::min(begin + pixels, x.output);
          output = PoolAcross(FillStrip(source, begin, end), begin, end, output);
        }
      }
    }
  }

 private:
  // Returns the input column at which the strip starts.
  int64_t FillStrip(const T* image, int64_t begin, int64_t end) {
    const auto& [z, y, x] = step_.axes;
    const int64_t reach = (end - 1) * x.stride - x.pad_begin + (x.kernel - 1) * x.dilation + 1;
    const int64_t left = std::clamp<int64_t>(begin * x.stride - x.pad_begin, 0, x.input);
    const int64_t size = (std::clamp(reach, left, x.input) - left) * step_.channels;
    std::fill_n(strip_, size, Op::Start());
    for (int64_t i = 0; i < z_.count; ++i) {
      for (int64_t j = 0; j < y_.count; ++j) {
        const int64_t row = (z_.first + i * z.dilation) * y.input + y_.first + j * y.dilation;
        const T* HWY_RESTRICT source = image + (row * x.input + left) * step_.channels;
        for (int64_t k = 0; k < size; ++k) strip_[k] = Op::Join(strip_[k], Op::Read(source[k]));
      }
    }
    return left;
  }

  T* PoolAcross(int64_t left, int64_t begin, int64_t end, T* HWY_RESTRICT output) {
    constexpr int64_t kLanes = 16;
    const WindowAxis x = step_.axes[2];
    const int64_t channels = step_.channels;
    for (int64_t pixel = begin; pixel < end; ++pixel, output += channels) {
      const Taps taps = x.TapsAt(pixel, step_.count_padding);
      const float divisor = Window::Divisor(z_, y_, taps);
      const int64_t first = (taps.first - left) * channels;
      int64_t channel = 0;
      for (; channel + kLanes <= channels; channel += kLanes) {
        PoolChannels<kLanes>(first + channel, taps.count, divisor, output + channel);
      }
      for (; channel < channels; ++channel) {
        PoolChannels<1>(first + channel, taps.count, divisor, output + channel);
      }
    }
    return output;
  }

  template <int Lanes>
  HWY_INLINE void PoolChannels(int64_t first, int64_t taps, float divisor, T* output) const {
    const int64_t spacing = step_.axes[2].dilation * step_.channels;
    Total totals[Lanes];
    for (Total& total : totals) total = Op::Start();
    for (int64_t tap = 0; tap < taps; ++tap) {
      const Total* column = strip_ + first + tap * spacing;
      for (int lane = 0; lane < Lanes; ++lane) totals[lane] = Op::Join(totals[lane], column[lane]);
    }
    for (int lane = 0; lane < Lanes; ++lane) output[lane] = Op::Finish(totals[lane], divisor);
  }

  const WindowStep step_;
  Taps z_;
  Taps y_;
  alignas(64) Total strip_[kStripElements];
};

template <typename Op>
void PoolWith(const WindowStep& step, const StepArgs& args) {
  using T = typename Op::Element;
  const auto* input = static_cast<const T*>(args.inputs[0]);
  auto* output = static_cast<T*>(args.outputs[0]);
  if (RowPooler<Op>::PixelsPerStrip(step) > 0) {
    RowPooler<Op>(step).Run(input, output);
  } else {
    for (int64_t i = 0; i < step.OutputElements(); ++i) output[i] = Window(step, i).Pool<Op>(input);
  }
  if (step.indices != WindowStep::Indices::kNone) {
    auto* indices = static_cast<int64_t*>(args.outputs[1]);
    for (int64_t i = 0; i < step.OutputElements(); ++i) {
      indices[i] = Window(step, i).IndexOfMax(input);
    }
  }
}

void Pool(const WindowStep& step, const StepArgs& args) {
  WithReducer<float>(step.reducer, step.type, [&]<typename Op>(Op) { PoolWith<Op>(step, args); });
}

}  // namespace fenc::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fenc::cpu {

HWY_EXPORT(Pool);

void Run(const WindowStep& step, const StepArgs& args) { HWY_DYNAMIC_DISPATCH(Pool)(step, args); }

}  // namespace fenc::cpu
#endif
