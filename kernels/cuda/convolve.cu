// Chooses among the tuned convolutions and the one here, which is right for everything.

#include <algorithm>

#include "kernels/cuda/convolve_depthwise.cuh"
#include "kernels/cuda/convolve_few_channels.cuh"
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
           std::max(axis.input, axis.output) < (1 << 18) &&
           (!step.transposed || axis.dilation == 1);
  };
  const WindowAxis& z = step.axes[0];
  return z.input == 1 && z.output == 1 && z.kernel == 1 && z.pad_begin == 0 &&
         is_modest(step.axes[1]) && is_modest(step.axes[2]);
}

Plane PlaneOf(const ConvolveStep& step, int64_t lanes_per_pixel) {
  const int64_t lanes_per_image = lanes_per_pixel * step.axes[2].output;
  return {Line(step.axes[1]),
          Line(step.axes[2]),
          step.transposed,
          static_cast<int32_t>(step.input_channels()),
          static_cast<int32_t>(step.output_channels()),
          static_cast<uint32_t>(lanes_per_image * step.images),
          Divisor(lanes_per_image),
          Divisor(lanes_per_pixel)};
}

template <typename T>
bool LaunchDepthwise(const ConvolveStep& step, const Tensors<T>& tensors, const Queue& queue) {
  const WindowAxis& y = step.axes[1];
  if (step.transposed || step.group_inputs != 1 || step.group_outputs != 1) return false;
  if (y.stride != 1 || y.dilation != 1) return false;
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

template <typename T>
void LaunchFewChannels(const ConvolveStep& step, const Tensors<T>& tensors, void* workspace,
                       const Queue& queue) {
  const int64_t quads = CeilDiv(step.group_outputs, kQuad);
  const auto count = static_cast<uint32_t>(step.ArrangedWeightBytes() / sizeof(float));
  const int blocks = BlocksFor(CeilDiv(count, kBlockThreads), kBlockThreads, queue.limits);
  ArrangeWeights<T><<<blocks, kBlockThreads, 0, queue.stream>>>(
      step, tensors.weights, static_cast<float*>(workspace), count);

  const Plane plane = PlaneOf(step, quads * step.groups);
  const Groups groups{static_cast<int32_t>(step.group_inputs),
                      static_cast<int32_t>(step.group_outputs), Divisor(quads),
                      step.group_outputs % kQuad == 0 && Pack<T, kQuad>::Aligns(tensors.output)};
  const WindowAxis& y = step.axes[1];
  const int64_t phases = step.transposed ? y.stride : 1;
  const dim3 grid(CeilDiv(plane.lanes, kBlockThreads),
                  CeilDiv(y.output, kThinRows * phases) * phases);
  auto kernel = step.group_inputs % 4 == 0 ? ConvolveFewChannels<T, 4> : ConvolveFewChannels<T, 1>;
  if (step.group_inputs == 3) kernel = ConvolveFewChannels<T, 3>;
  kernel<<<grid, kBlockThreads, 0, queue.stream>>>(plane, groups, tensors,
                                                   static_cast<const float4*>(workspace));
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
        if (!LaunchDepthwise(step, tensors, queue))
          LaunchFewChannels(step, tensors, args.workspace, queue);
        return;
      }
    }
    const int64_t tiles = CeilDiv(step.output_pixels() * step.output_channels(), kBlockThreads);
    const int blocks = BlocksFor(tiles, kBlockThreads, queue.limits);
    ConvolveEach<T><<<blocks, kBlockThreads, 0, queue.stream>>>(step, tensors);
  });
}

}  // namespace fenc::cuda
