// Chooses among the tuned convolutions and the one here, which is right for everything.

#include <algorithm>

#include "kernels/cuda/convolve_depthwise.cuh"
#include "kernels/cuda/convolve_few_channels.cuh"
#include "kernels/cuda/convolve_square.cuh"
#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/pixel.cuh"

namespace fenc::cuda {
namespace {

template <typename T>
__global__ void ConvolveEach(const __grid_constant__ ConvolveStep step, const Tensors<T> tensors) {
  const auto channels = static_cast<uint32_t>(step.output_channels());
  ForEachElement(static_cast<uint32_t>(step.output_pixels() * channels), [&](uint32_t element) {
    const uint32_t channel = element % channels;
    const uint32_t group = channel / static_cast<uint32_t>(step.group_outputs);
    const int64_t spacing = step.WeightAt(0, 0, 1, 0);
    ComputeType<T> total = tensors.bias != nullptr ? LoadPixel(tensors.bias + channel) : 0;
    step.ForEachTap(element / channels, [&](int64_t tap, int64_t pixel) {
      const T* source = tensors.input + (pixel * step.groups + group) * step.group_inputs;
      const T* weights =
          tensors.weights + step.WeightAt(group, tap, 0, channel - group * step.group_outputs);
      for (int from = 0; from < step.group_inputs; ++from)
        total = fma(LoadPixel(source + from), LoadPixel(weights + from * spacing), total);
    });
    tensors.output[element] = ToPixel<T>(total);
  });
}

// Whether the tuned kernels apply. They need a 2-D convolution, positions that fit in 32 bits, and
// few enough rows for the grid's height.
bool SuitsAPlane(const ConvolveStep& step) {
  constexpr int64_t kLargest = 256;
  const auto is_modest = [&](const WindowAxis& axis) {
    return std::max({axis.kernel, axis.stride, axis.dilation, axis.pad_begin}) <= kLargest &&
           std::max(axis.input, axis.output) < (1 << 17) &&
           (!step.transposed || axis.dilation == 1);
  };
  const WindowAxis& z = step.axes[0];
  return z.input == 1 && z.output == 1 && z.kernel == 1 && z.pad_begin == 0 &&
         is_modest(step.axes[1]) && is_modest(step.axes[2]);
}

Plane PlaneOf(const ConvolveStep& step, int64_t lanes_per_pixel, int pixels_per_lane = 1) {
  const int64_t lanes_per_image = lanes_per_pixel * CeilDiv(step.axes[2].output, pixels_per_lane);
  return {Line(step.axes[1]),
          Line(step.axes[2]),
          step.transposed,
          static_cast<int32_t>(step.input_channels()),
          static_cast<int32_t>(step.output_channels()),
          static_cast<uint32_t>(lanes_per_image * step.images),
          Divisor(lanes_per_image),
          Divisor(lanes_per_pixel)};
}

// For a depthwise step whose rows have a stride and a dilation of one.
bool LaunchSquare(const ConvolveStep& step, const Tensors<Half>& tensors, const Queue& queue) {
  const WindowAxis& x = step.axes[2];
  if ((x.kernel != 3 && x.kernel != 5) || x.kernel != step.axes[1].kernel || x.stride != 1 ||
      x.dilation != 1 || step.groups % kStripChannels != 0 || !StripPixel::Aligns(tensors.input) ||
      !StripPixel::Aligns(tensors.output))
    return false;
  const Plane plane = PlaneOf(step, step.groups / kStripChannels, kStripColumns);
  const int64_t across = CeilDiv(plane.lanes, kStripThreads);
  // A run reads a few rows before it writes any. So runs are long, if there are blocks enough.
  constexpr int kShortestRun = 8;
  constexpr int kBlocksPerMultiprocessor = 12;
  const int64_t runs =
      CeilDiv(int64_t{queue.limits.multiprocessors} * kBlocksPerMultiprocessor, across);
  const int64_t rows = std::max<int64_t>(CeilDiv(plane.y.output, runs), kShortestRun);
  const dim3 grid(across, CeilDiv(plane.y.output, rows));
  const auto kernel = x.kernel == 3 ? DepthwiseSquare<3> : DepthwiseSquare<5>;
  kernel<<<grid, kStripThreads, 0, queue.stream>>>(plane, tensors, rows);
  return true;
}

template <typename T>
bool LaunchDepthwise(const ConvolveStep& step, const Tensors<T>& tensors, const Queue& queue) {
  const WindowAxis& y = step.axes[1];
  if (step.transposed || step.group_inputs != 1 || step.group_outputs != 1) return false;
  if (y.stride != 1 || y.dilation != 1) return false;
  if constexpr (std::is_same_v<T, Half>) {
    if (LaunchSquare(step, tensors, queue)) return true;
  }
  void (*kernel)(Plane, Tensors<T>) = nullptr;
  if (y.kernel == 1) kernel = Depthwise<T, 1>;
  if (y.kernel == 3) kernel = Depthwise<T, 3>;
  if (y.kernel == 5) kernel = Depthwise<T, 5>;
  if (y.kernel == 7) kernel = Depthwise<T, 7>;
  if (kernel == nullptr) return false;
  const Plane plane = PlaneOf(step, step.groups);
  const int64_t blocks = CeilDiv(plane.lanes, kBlockThreads) * CeilDiv(y.output, kDepthwiseRows);
  kernel<<<blocks, kBlockThreads, 0, queue.stream>>>(plane, tensors);
  return true;
}

template <int kRows, int kOutputs, typename T>
void LaunchFewChannels(const ConvolveStep& step, const Tensors<T>& tensors, void* workspace,
                       const Queue& queue) {
  const int64_t parts = CeilDiv(step.group_outputs, kOutputs);
  const auto count = static_cast<uint32_t>(step.ArrangedWeightBytes() / sizeof(float));
  const int blocks = BlocksFor(CeilDiv(count, kBlockThreads), kBlockThreads, queue.limits);
  ArrangeWeights<T><<<blocks, kBlockThreads, 0, queue.stream>>>(
      step, tensors.weights, static_cast<float*>(workspace), count);

  const Plane plane = PlaneOf(step, parts * step.groups);
  const Groups groups{static_cast<int32_t>(step.group_inputs),
                      static_cast<int32_t>(step.group_outputs), Divisor(parts),
                      step.group_outputs % kQuad == 0 && Pack<T, kQuad>::Aligns(tensors.output)};
  const WindowAxis& y = step.axes[1];
  const int64_t phases = step.transposed ? y.stride : 1;
  const dim3 grid(CeilDiv(plane.lanes, kBlockThreads), CeilDiv(y.output, kRows * phases) * phases);
  auto kernel = step.group_inputs % 4 == 0 ? ConvolveFewChannels<T, 4, kRows, kOutputs>
                                           : ConvolveFewChannels<T, 1, kRows, kOutputs>;
  if (step.group_inputs == 3) kernel = ConvolveFewChannels<T, 3, kRows, kOutputs>;
  kernel<<<grid, kBlockThreads, 0, queue.stream>>>(plane, groups, tensors,
                                                   static_cast<const float*>(workspace));
}

}  // namespace

void Launch(const ConvolveStep& step, const StepArgs& args, const Queue& queue) {
  WithFloatType(step.type, [&](auto t) {
    using T = decltype(t);
    const Tensors<T> tensors{static_cast<const T*>(args.inputs[0]),
                             static_cast<const T*>(args.inputs[1]),
                             step.has_bias ? static_cast<const T*>(args.inputs[2]) : nullptr,
                             static_cast<T*>(args.outputs[0])};
    if constexpr (!std::is_same_v<T, double>) {
      if (SuitsAPlane(step)) {
        if (LaunchDepthwise(step, tensors, queue)) return;
        // With more outputs to a thread, each input that it loads serves more of them.
        constexpr int kMany = 16;
        if (step.group_outputs % kMany == 0 && Pack<std::byte, 16>::Aligns(tensors.output))
          return LaunchFewChannels<4, kMany>(step, tensors, args.workspace, queue);
        return LaunchFewChannels<8, kQuad>(step, tensors, args.workspace, queue);
      }
    }
    const int64_t tiles = CeilDiv(step.output_pixels() * step.output_channels(), kBlockThreads);
    const int blocks = BlocksFor(tiles, kBlockThreads, queue.limits);
    ConvolveEach<T><<<blocks, kBlockThreads, 0, queue.stream>>>(step, tensors);
  });
}

}  // namespace fenc::cuda
