// Three kernels: depthwise, thin, and one that is right for everything.

#include <algorithm>

#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/pixel.cuh"

namespace fenc::cuda {
namespace {

template <typename T>
struct Tensors {
  const T* input;
  const T* weights;
  const T* bias;  // Or null.
  T* output;
};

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

// One axis of a 2-D step whose sizes all fit in 32 bits.
struct Line {
  explicit Line(const WindowAxis& axis)
      : input(axis.input),
        output(axis.output),
        kernel(axis.kernel),
        dilation(axis.dilation),
        pad(axis.pad_begin),
        stride(axis.stride) {}

  int32_t input;
  int32_t output;
  int32_t kernel;
  int32_t dilation;
  int32_t pad;
  Divisor stride;
};

struct Plane {
  Line y;
  Line x;
  bool transposed;
  int32_t input_channels;
  int32_t output_channels;
  uint32_t lanes;  // Of all images.
  Divisor lanes_per_image;
  Divisor lanes_per_pixel;
};

constexpr int kDepthwiseRows = 8;

// A thread makes a run of rows of one column and channel, so each input that it loads serves up to
// kHeight outputs.
template <typename T, int kHeight>
__global__ void __launch_bounds__(kBlockThreads)
    Depthwise(const __grid_constant__ Plane plane, const Tensors<T> tensors) {
  const uint32_t lane = blockIdx.x * kBlockThreads + threadIdx.x;
  if (lane >= plane.lanes) return;
  const int32_t image = plane.lanes_per_image.Quotient(lane);
  const int32_t across = plane.lanes_per_image.Remainder(lane);
  const int32_t x = plane.lanes_per_pixel.Quotient(across);
  const int32_t channel = plane.lanes_per_pixel.Remainder(across);
  const int32_t top = blockIdx.y * kDepthwiseRows;
  const int32_t pitch = plane.x.input * plane.input_channels;
  const T* source = tensors.input + (image * plane.y.input * pitch + channel);
  const T* weights = tensors.weights + channel * kHeight * plane.x.kernel;

  float totals[kDepthwiseRows];
  const float bias = tensors.bias != nullptr ? LoadPixel(tensors.bias + channel) : 0;
#pragma unroll
  for (float& total : totals) total = bias;
  for (int k = 0; k < plane.x.kernel; ++k) {
    const int32_t column = x * plane.x.stride.value() - plane.x.pad + k * plane.x.dilation;
    if (column < 0 || column >= plane.x.input) continue;
    const T* line = source + column * plane.input_channels;
    float values[kDepthwiseRows + kHeight - 1];
#pragma unroll
    for (int i = 0; i < kDepthwiseRows + kHeight - 1; ++i) {
      const uint32_t row = top - plane.y.pad + i;
      values[i] = row < static_cast<uint32_t>(plane.y.input) ? LoadPixel(line + row * pitch) : 0;
    }
#pragma unroll
    for (int j = 0; j < kHeight; ++j) {
      const float weight = LoadPixel(weights + j * plane.x.kernel + k);
#pragma unroll
      for (int r = 0; r < kDepthwiseRows; ++r) totals[r] = fma(values[r + j], weight, totals[r]);
    }
  }
  const int32_t width = plane.lanes_per_image.value();
  T* target = tensors.output + ((image * plane.y.output + top) * width + across);
#pragma unroll
  for (int r = 0; r < kDepthwiseRows; ++r) {
    if (top + r < plane.y.output) target[r * width] = ToPixel<T>(totals[r]);
  }
}

constexpr int kThinRows = 8;
constexpr int kQuad = 4;

// The taps that reach one output position: tap, tap + tap_step and so on, which read source,
// source + source_step and so on.
struct TapRun {
  __device__ TapRun(const Line& line, bool transposed, int32_t position)
      : tap(transposed ? line.stride.Remainder(position + line.pad) : 0),
        tap_step(transposed ? line.stride.value() : 1),
        source(transposed ? line.stride.Quotient(position + line.pad)
                          : position * line.stride.value() - line.pad),
        source_step(transposed ? -1 : line.dilation) {}

  int32_t tap;
  int32_t tap_step;
  int32_t source;
  int32_t source_step;
};

// Arranges the weights by tap, input channel within the group, and quad of output channels.
template <typename T>
__global__ void ArrangeWeights(const __grid_constant__ ConvolveStep step, const T* weights,
                               float* arranged, uint32_t count) {
  const auto padded = static_cast<uint32_t>(RoundUp(step.group_outputs, kQuad));
  const auto row = static_cast<uint32_t>(step.groups) * padded;
  const auto inputs = static_cast<uint32_t>(step.group_inputs);
  ForEachElement(count, [&](uint32_t i) {
    const uint32_t to = i % padded;
    const int64_t place = step.WeightAt(i % row / padded, i / row / inputs, i / row % inputs, to);
    arranged[i] = to < step.group_outputs ? LoadPixel(weights + place) : 0;
  });
}

struct Groups {
  int32_t inputs;
  int32_t outputs;
  Divisor quads;
  bool stores_quads;  // All are whole, and aligned.
};

// A thread makes four output channels of kThinRows pixels in one column. In a transpose they are a
// stride apart, so that the same taps reach them all.
template <typename T>
__global__ void __launch_bounds__(kBlockThreads, 3)
    Thin(const __grid_constant__ Plane plane, const Groups groups, const Tensors<T> tensors,
         const float4* __restrict__ weights) {
  const uint32_t lane = blockIdx.x * kBlockThreads + threadIdx.x;
  if (lane >= plane.lanes) return;
  const int32_t image = plane.lanes_per_image.Quotient(lane);
  const int32_t across = plane.lanes_per_image.Remainder(lane);
  const int32_t x = plane.lanes_per_pixel.Quotient(across);
  const int32_t quad = plane.lanes_per_pixel.Remainder(across);
  const int32_t group = groups.quads.Quotient(quad);
  const int32_t in_group = groups.quads.Remainder(quad) * kQuad;
  const int32_t channel = group * groups.outputs + in_group;
  const int32_t row_step = plane.transposed ? plane.y.stride.value() : 1;
  const int32_t source_step = plane.transposed ? 1 : plane.y.stride.value();
  const int32_t top = blockIdx.y / row_step * row_step * kThinRows + blockIdx.y % row_step;
  const int32_t pitch = plane.x.input * plane.input_channels;
  const T* source = tensors.input + (image * plane.y.input * pitch + group * groups.inputs);

  float totals[kThinRows][kQuad];
#pragma unroll
  for (int q = 0; q < kQuad; ++q) {
    const bool has_bias = tensors.bias != nullptr && in_group + q < groups.outputs;
    const float bias = has_bias ? LoadPixel(tensors.bias + channel + q) : 0;
#pragma unroll
    for (int r = 0; r < kThinRows; ++r) totals[r][q] = bias;
  }
  const int32_t quads = plane.lanes_per_pixel.value();
  for (TapRun j(plane.y, plane.transposed, top); j.tap < plane.y.kernel;
       j.tap += j.tap_step, j.source += j.source_step) {
    int32_t rows[kThinRows];
#pragma unroll
    for (int r = 0; r < kThinRows; ++r) {
      const int32_t row = j.source + r * source_step;
      rows[r] = row >= 0 && row < plane.y.input ? row * pitch : -1;
    }
    for (TapRun k(plane.x, plane.transposed, x); k.tap < plane.x.kernel;
         k.tap += k.tap_step, k.source += k.source_step) {
      if (k.source < 0 || k.source >= plane.x.input) continue;
      const T* pixel = source + k.source * plane.input_channels;
      const float4* own =
          weights + ((j.tap * plane.x.kernel + k.tap) * groups.inputs * quads + quad);
#pragma unroll 1
      for (int from = 0; from < groups.inputs; ++from, ++pixel, own += quads) {
        const float4 weight = __ldg(own);
#pragma unroll
        for (int r = 0; r < kThinRows; ++r) {
          const float value = rows[r] >= 0 ? LoadPixel(pixel + rows[r]) : 0;
          totals[r][0] = fma(value, weight.x, totals[r][0]);
          totals[r][1] = fma(value, weight.y, totals[r][1]);
          totals[r][2] = fma(value, weight.z, totals[r][2]);
          totals[r][3] = fma(value, weight.w, totals[r][3]);
        }
      }
    }
  }
#pragma unroll
  for (int r = 0; r < kThinRows; ++r) {
    const int32_t row = top + r * row_step;
    if (row >= plane.y.output) break;
    T* target =
        tensors.output +
        (((image * plane.y.output + row) * plane.x.output + x) * plane.output_channels + channel);
    struct alignas(sizeof(T) * kQuad) Quad {
      T values[kQuad];
    } pixels;
#pragma unroll
    for (int q = 0; q < kQuad; ++q) {
      pixels.values[q] = ToPixel<T>(totals[r][q]);
      if (!groups.stores_quads && in_group + q < groups.outputs) target[q] = pixels.values[q];
    }
    if (groups.stores_quads) *reinterpret_cast<Quad*>(target) = pixels;
  }
}

// The tuned kernels take two axes, 32-bit positions, and a block of the grid's height for a few
// rows.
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
  const dim3 grid(CeilDiv(plane.lanes, kBlockThreads), CeilDiv(y.output, kDepthwiseRows));
  kernel<<<grid, kBlockThreads, 0, queue.stream>>>(plane, tensors);
  return true;
}

template <typename T>
void LaunchThin(const ConvolveStep& step, const Tensors<T>& tensors, void* workspace,
                const Queue& queue) {
  const int64_t quads = CeilDiv(step.group_outputs, kQuad);
  const auto count = static_cast<uint32_t>(step.ArrangedWeightBytes() / sizeof(float));
  const int blocks = BlocksFor(CeilDiv(count, kBlockThreads), kBlockThreads, queue.chip);
  ArrangeWeights<T><<<blocks, kBlockThreads, 0, queue.stream>>>(
      step, tensors.weights, static_cast<float*>(workspace), count);

  const Plane plane = PlaneOf(step, quads * step.groups);
  const Groups groups{static_cast<int32_t>(step.group_inputs),
                      static_cast<int32_t>(step.group_outputs), Divisor(quads),
                      step.group_outputs % kQuad == 0 &&
                          reinterpret_cast<uintptr_t>(tensors.output) % (sizeof(T) * kQuad) == 0};
  const WindowAxis& y = step.axes[1];
  const int64_t phases = step.transposed ? y.stride : 1;
  const dim3 grid(CeilDiv(plane.lanes, kBlockThreads),
                  CeilDiv(y.output, kThinRows * phases) * phases);
  Thin<T><<<grid, kBlockThreads, 0, queue.stream>>>(plane, groups, tensors,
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
          LaunchThin(step, tensors, args.workspace, queue);
        return;
      }
    }
    const int64_t tiles = CeilDiv(step.output_pixels() * step.output_channels(), kBlockThreads);
    const int blocks = BlocksFor(tiles, kBlockThreads, queue.chip);
    ConvolveEach<T><<<blocks, kBlockThreads, 0, queue.stream>>>(step, tensors);
  });
}

}  // namespace fenc::cuda
