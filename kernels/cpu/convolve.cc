// A direct convolution, with vectors across output channels. A block is as many channels as a few
// vectors hold. A tile is a block of several neighbouring pixels: its sums stay in registers, and
// its pixels share each load of weights.

#include <algorithm>
#include <span>
#include <type_traits>
#include <vector>

#include "kernels/cpu/convolve_runs.h"
#include "kernels/cpu/few_targets.h"
#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/convolve.cc"
#include <hwy/foreach_target.h>  // Must precede highway.h.
#include <hwy/highway.h>

#include "kernels/cpu/stored_vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace fenc::cpu::HWY_NAMESPACE {

// If `kDepthwise`, each output channel reads only its own input channel. A block then spans groups,
// and, if there are few channels, adjacent pixels too, which the tiles take for one wide pixel.
template <typename T, typename D, int kVectors, bool kDepthwise>
class Convolver {
 public:
  // Depthwise runs of several blocks are short, so that together the blocks read memory in order.
  Convolver(const ConvolveStep& step, const StepArgs& args)
      : step_(step),
        args_(args),
        runs_(step, kDepthwise && step.groups > kWidth ? kRunPixels : INT64_MAX),
        block_weights_((1 + step.taps() * step.group_inputs) * kWidth),
        group_width_(kDepthwise ? step.groups : step.group_outputs),
        joined_(kDepthwise && step.axes[2].stride == 1 ? std::max<int64_t>(1, kWidth / step.groups)
                                                       : 1) {}

  // A pass goes over all rows for as many blocks as have their weights in the cache.
  void Run() {
    const auto& [z, y, x] = step_.axes;
    const int64_t rows = step_.images * z.output * y.output;
    const int64_t blocks = step_.output_channels() / group_width_ * CeilDiv(group_width_, kWidth);
    const int64_t per_pass = std::max<int64_t>(1, kCachedWeights / block_weights_);
    const auto [begin, end] = args_.share.Of(CeilDiv(blocks, per_pass) * rows);
    for (int64_t i = begin; i < end; ++i) {
      const int64_t first = i / rows * per_pass;
      if (i == begin || i % rows == 0) Arrange(first, std::min(first + per_pass, blocks));
      for (const ConvolveRuns::Run& run : runs_.runs()) MakeRun(i % rows, run);
    }
  }

 private:
  using Real = ComputeType<T>;
  static constexpr int64_t kLanes = hn::MaxLanes(D());
  static constexpr int64_t kWidth = kVectors * kLanes;
  static constexpr int kTilePixels = kVectors == 1 ? 8 : 6;
  static constexpr int64_t kRunPixels = 24;
  static constexpr int64_t kCachedWeights = 1 << 16;

  struct Block {
    int64_t input;   // The first channel that it reads.
    int64_t output;  // The first that it writes.
    int64_t channels;
  };

  // One block of one run. Positions and steps count elements.
  struct Strip {
    std::span<const ConvolveRuns::Tap> taps;
    const Real* weights;
    int64_t input;
    int64_t input_step;
    T* output;
    int64_t output_step;
  };

  // Gives each block its biases, and then its weights by tap and input channel, in whole vectors.
  void Arrange(int64_t first, int64_t end) {
    const auto* weights = static_cast<const T*>(args_.inputs[1]);
    const auto* biases = step_.has_bias ? static_cast<const T*>(args_.inputs[2]) : nullptr;
    const int64_t per_group = CeilDiv(group_width_, kWidth);
    blocks_.clear();
    weights_.assign((end - first) * block_weights_, 0);
    for (int64_t i = first; i < end; ++i) {
      const int64_t start = i % per_group * kWidth;
      const Block block{kDepthwise ? start : i / per_group * step_.group_inputs,
                        i / per_group * group_width_ + start,
                        std::min(kWidth, group_width_ - start)};
      blocks_.push_back(block);
      for (int64_t lane = 0; lane < block.channels * joined_; ++lane) {
        const int64_t channel = block.output + lane % block.channels;
        const int64_t group = channel / step_.group_outputs;
        const int64_t to = channel % step_.group_outputs;
        int64_t at = (i - first) * block_weights_ + lane;
        if (biases != nullptr) weights_[at] = static_cast<Real>(biases[channel]);
        for (int64_t tap = 0; tap < step_.taps(); ++tap) {
          for (int64_t from = 0; from < step_.group_inputs; ++from) {
            at += kWidth;
            weights_[at] = static_cast<Real>(weights[step_.WeightAt(group, tap, from, to)]);
          }
        }
      }
    }
  }

  void MakeRun(int64_t row, const ConvolveRuns::Run& run) {
    const int64_t channels = step_.output_channels();
    T* const output =
        static_cast<T*>(args_.outputs[0]) + (row * step_.axes[2].output + run.column) * channels;
    Strip strip{.taps = runs_.TapsInside(row, run),
                .weights = weights_.data(),
                .input_step = joined_ * runs_.input_step() * step_.input_channels(),
                .output_step = joined_ * runs_.output_step() * channels};
    const int64_t whole = run.pixels / joined_;
    for (const Block& block : blocks_) {
      strip.input = block.input;
      strip.output = output + block.output;
      const int64_t tiled = PixelsForTiles(strip, whole);
      MakeTiles<kTilePixels>(strip, tiled, block.channels * joined_);
      for (int64_t pixel = tiled; pixel * joined_ < run.pixels; ++pixel)
        MakeTile<1>(strip, pixel, block.channels * std::min(joined_, run.pixels - pixel * joined_));
      strip.weights += block_weights_;
    }
  }

  // A depthwise tile of several pixels loads whole vectors, so it must keep from the input's end.
  int64_t PixelsForTiles(const Strip& strip, int64_t pixels) const {
    if (!kDepthwise || strip.taps.empty()) return pixels;
    const auto& [z, y, x] = step_.axes;
    const int64_t size = step_.images * z.input * y.input * x.input * step_.input_channels();
    const int64_t last = std::ranges::max(strip.taps, {}, &ConvolveRuns::Tap::input).input;
    const int64_t room = size - (last + strip.input + kWidth);
    return room < 0 ? 0 : std::min(pixels, room / strip.input_step + 1);
  }

  // The last tile may overlap the one before it.
  template <int kPixels>
  void MakeTiles(const Strip& strip, int64_t pixels, int64_t lanes) const {
    if constexpr (kPixels > 1) {
      if (pixels < kPixels) return MakeTiles<(kPixels > 3 ? 3 : 1)>(strip, pixels, lanes);
    }
    for (int64_t pixel = 0; pixel < pixels; pixel += kPixels)
      MakeTile<kPixels>(strip, std::min(pixel, pixels - kPixels), lanes);
  }

  // Only the first `lanes` of each pixel are stored.
  template <int kPixels>
  HWY_NOINLINE void MakeTile(const Strip& strip, int64_t pixel, int64_t lanes) const {
    const D d;
    const int64_t inputs = kDepthwise ? 1 : step_.group_inputs;
    const int64_t step = strip.input_step;
    const T* const input = static_cast<const T*>(args_.inputs[0]);
    const auto lanes_in = [&](int v) { return std::clamp<int64_t>(lanes - v * kLanes, 0, kLanes); };
    const auto read = [&](const T* at, int v) HWY_ATTR {
      if constexpr (!kDepthwise) return BroadcastStored(d, at);
      if constexpr (kPixels > 1) return LoadStored(d, at + v * kLanes);
      return lanes_in(v) == 0 ? hn::Zero(d) : LoadStored(d, at + v * kLanes, lanes_in(v));
    };
    hn::Vec<D> sums[kPixels * kVectors];
    HWY_UNROLL(24)
    for (int i = 0; i < kPixels * kVectors; ++i)
      sums[i] = hn::LoadU(d, strip.weights + i % kVectors * kLanes);
    for (const ConvolveRuns::Tap& tap : strip.taps) {
      const T* source = input + (tap.input + strip.input + pixel * step);
      const Real* weights = strip.weights + (1 + tap.index * inputs) * kWidth;
      for (int64_t from = 0; from < inputs; ++from, ++source, weights += kWidth) {
        HWY_UNROLL(24)
        for (int i = 0; i < kPixels * kVectors; ++i) {
          const auto weight = hn::LoadU(d, weights + i % kVectors * kLanes);
          sums[i] = hn::MulAdd(read(source + i / kVectors * step, i % kVectors), weight, sums[i]);
        }
      }
    }
    T* const output = strip.output + pixel * strip.output_step;
    // A depthwise tile does little work for its bytes, and reads them in an order that the
    // hardware's prefetcher does not follow. This fetches the window's last row for the next run.
    for (int i = 0; kDepthwise && !strip.taps.empty() && i < kPixels; ++i) {
      const int64_t ahead = strip.taps.back().input + strip.input + (pixel + kRunPixels + i) * step;
      __builtin_prefetch(input + ahead);
    }
    HWY_UNROLL(24)
    for (int i = 0; i < kPixels * kVectors; ++i) {
      const int v = i % kVectors;
      if (lanes_in(v) == 0) continue;
      StoreStored(sums[i], d, output + i / kVectors * strip.output_step + v * kLanes, lanes_in(v));
    }
  }

  const ConvolveStep& step_;
  const StepArgs& args_;
  ConvolveRuns runs_;
  const int64_t block_weights_;
  const int64_t group_width_;  // The output channels that blocks are cut from.
  const int64_t joined_;       // The pixels that a block spans.
  std::vector<Block> blocks_;
  std::vector<Real> weights_;
};

// For windows so large that each thread's copy of one block's weights would be a burden.
template <typename T>
void ConvolveEachElement(const ConvolveStep& step, const StepArgs& args) {
  using Real = ComputeType<T>;
  const auto at = [&](int input, int64_t i) {
    return static_cast<Real>(static_cast<const T*>(args.inputs[input])[i]);
  };
  const int64_t channels = step.output_channels();
  const auto [begin, end] = args.share.Of(step.output_pixels() * channels);
  for (int64_t element = begin; element < end; ++element) {
    const int64_t group = element % channels / step.group_outputs;
    Real sum = step.has_bias ? at(2, element % channels) : 0;
    step.ForEachTap(static_cast<int32_t>(element / channels), [&](int64_t tap, int64_t pixel) {
      for (int64_t from = 0; from < step.group_inputs; ++from) {
        sum += at(0, (pixel * step.groups + group) * step.group_inputs + from) *
               at(1, step.WeightAt(group, tap, from, element % step.group_outputs));
      }
    });
    static_cast<T*>(args.outputs[0])[element] = static_cast<T>(sum);
  }
}

template <typename T>
void ConvolveAs(const ConvolveStep& step, const StepArgs& args) {
  using Whole = hn::ScalableTag<ComputeType<T>>;
  using Short = hn::CappedTag<ComputeType<T>, 4>;
  constexpr int64_t kLanes = hn::MaxLanes(Whole());
  constexpr int kWide = HWY_MAX_BYTES >= 64 ? 4 : 2;  // AVX-512 has twice the registers.
  if (step.output_pixels() * step.output_channels() == 0) return;
  if (step.taps() * step.group_inputs > 1 << 15) return ConvolveEachElement<T>(step, args);
  if (step.group_inputs == 1 && step.group_outputs == 1)
    return Convolver<T, Whole, 2, true>(step, args).Run();
  if (step.group_outputs <= 4) return Convolver<T, Short, 1, false>(step, args).Run();
  if (step.group_outputs <= kWide * kLanes / 2)
    return Convolver<T, Whole, 1, false>(step, args).Run();
  Convolver<T, Whole, kWide, false>(step, args).Run();
}

void Convolve(const ConvolveStep& step, const StepArgs& args) {
  WithFloatType(step.type, [&]<typename T>(T) { ConvolveAs<T>(step, args); });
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
