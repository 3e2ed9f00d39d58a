// Convolution and its transpose for groups of few channels.
#pragma once

#include "kernels/core/pack.h"
#include "kernels/cuda/convolve_plane.cuh"
#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/pixel.cuh"

namespace fenc::cuda {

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

template <int kInputs, typename T>
__device__ __forceinline__ void AddInputs(const T* pixel, const int32_t (&rows)[kThinRows],
                                          const float4* weights, int32_t quads,
                                          float (&totals)[kThinRows][kQuad]) {
  float4 own[kInputs];
#pragma unroll
  for (int i = 0; i < kInputs; ++i) own[i] = __ldg(Advance(weights, i * quads));
#pragma unroll
  for (int r = 0; r < kThinRows; ++r) {
    const T* source = Advance(pixel, rows[r]);
#pragma unroll
    for (int i = 0; i < kInputs; ++i) {
      const float value = rows[r] >= 0 ? LoadPixel(source + i) : 0;
      totals[r][0] = fma(value, own[i].x, totals[r][0]);
      totals[r][1] = fma(value, own[i].y, totals[r][1]);
      totals[r][2] = fma(value, own[i].z, totals[r][2]);
      totals[r][3] = fma(value, own[i].w, totals[r][3]);
    }
  }
}

// A thread makes four output channels of kThinRows pixels in one column. In a transpose they are a
// stride apart, so that the same taps reach them all. Input channels are taken kInputs at a time.
template <typename T, int kInputs>
__global__ void __launch_bounds__(kBlockThreads, 2)
    ConvolveFewChannels(const __grid_constant__ Plane plane, const Groups groups,
                        const Tensors<T> tensors, const float4* __restrict__ weights) {
  const uint32_t lane = blockIdx.x * kBlockThreads + threadIdx.x;
  if (lane >= plane.lanes) return;
  const auto [image, across, x, quad] = Place(plane, lane);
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
      for (int from = 0; from < groups.inputs; from += kInputs)
        AddInputs<kInputs>(pixel + from, rows, own + from * quads, quads, totals);
    }
  }
#pragma unroll
  for (int r = 0; r < kThinRows; ++r) {
    const int32_t row = top + r * row_step;
    if (row >= plane.y.output) break;
    T* target =
        tensors.output +
        (((image * plane.y.output + row) * plane.x.output + x) * plane.output_channels + channel);
    Pack<T, kQuad> pixels;
#pragma unroll
    for (int q = 0; q < kQuad; ++q) {
      pixels.values[q] = ToPixel<T>(totals[r][q]);
      if (!groups.stores_quads && in_group + q < groups.outputs) target[q] = pixels.values[q];
    }
    if (groups.stores_quads) Pack<T, kQuad>::At(target) = pixels;
  }
}

}  // namespace fenc::cuda
