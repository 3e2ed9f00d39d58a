// Convolution and its transpose for groups of few channels.
#pragma once

#include "kernels/core/pack.h"
#include "kernels/cuda/convolve_plane.cuh"
#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/pixel.cuh"

namespace fenc::cuda {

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
  Divisor parts;      // Of a group's outputs, each for one thread.
  bool stores_packs;  // All parts are whole, and aligned.
};

template <int kInputs, int kRows, int kOutputs, typename T>
__device__ __forceinline__ void AddInputs(const T* pixel, const int32_t (&rows)[kRows],
                                          const float* weights, int32_t outputs,
                                          float (&totals)[kRows][kOutputs]) {
  Pack<float, kQuad> own[kInputs][kOutputs / kQuad];
#pragma unroll
  for (int i = 0; i < kInputs; ++i) {
#pragma unroll
    for (int q = 0; q < kOutputs / kQuad; ++q)
      own[i][q] = LoadPack<kQuad>(Advance(weights, i * outputs) + q * kQuad);
  }
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    const T* source = Advance(pixel, rows[r]);
#pragma unroll
    for (int i = 0; i < kInputs; ++i) {
      const float value = rows[r] >= 0 ? LoadPixel(source + i) : 0;
#pragma unroll
      for (int q = 0; q < kOutputs; ++q)
        totals[r][q] = fma(value, own[i][q / kQuad].values[q % kQuad], totals[r][q]);
    }
  }
}

// A thread makes kOutputs output channels of kRows pixels in one column. In a transpose they are a
// stride apart, so that the same taps reach them all. Input channels are taken kInputs at a time.
template <typename T, int kInputs, int kRows, int kOutputs>
__global__ void __launch_bounds__(kBlockThreads, 2)
    ConvolveFewChannels(const __grid_constant__ Plane plane, const Groups groups,
                        const Tensors<T> tensors, const float* __restrict__ weights) {
  const uint32_t lane = blockIdx.x * kBlockThreads + threadIdx.x;
  if (lane >= plane.lanes) return;
  const auto [image, across, x, part] = Place(plane, lane);
  const int32_t group = groups.parts.Quotient(part);
  const int32_t in_group = groups.parts.Remainder(part) * kOutputs;
  const int32_t channel = group * groups.outputs + in_group;
  const int32_t row_step = plane.transposed ? plane.y.stride.value() : 1;
  const int32_t source_step = plane.transposed ? 1 : plane.y.stride.value();
  const int32_t top = blockIdx.y / row_step * row_step * kRows + blockIdx.y % row_step;
  const int32_t pitch = plane.x.input * plane.input_channels;
  const T* source = tensors.input + (image * plane.y.input * pitch + group * groups.inputs);

  float totals[kRows][kOutputs];
#pragma unroll
  for (int q = 0; q < kOutputs; ++q) {
    const bool has_bias = tensors.bias != nullptr && in_group + q < groups.outputs;
    const float bias = has_bias ? LoadPixel(tensors.bias + channel + q) : 0;
#pragma unroll
    for (int r = 0; r < kRows; ++r) totals[r][q] = bias;
  }
  const int32_t outputs = plane.lanes_per_pixel.value() * kOutputs;
  for (TapRun j(plane.y, plane.transposed, top); j.tap < plane.y.kernel;
       j.tap += j.tap_step, j.source += j.source_step) {
    int32_t rows[kRows];
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const int32_t row = j.source + r * source_step;
      rows[r] = row >= 0 && row < plane.y.input ? row * pitch : -1;
    }
    for (TapRun k(plane.x, plane.transposed, x); k.tap < plane.x.kernel;
         k.tap += k.tap_step, k.source += k.source_step) {
      if (k.source < 0 || k.source >= plane.x.input) continue;
      const T* pixel = source + k.source * plane.input_channels;
      const float* own =
          weights + ((j.tap * plane.x.kernel + k.tap) * groups.inputs * outputs + part * kOutputs);
#pragma unroll 1
      for (int from = 0; from < groups.inputs; from += kInputs)
        AddInputs<kInputs>(pixel + from, rows, own + from * outputs, outputs, totals);
    }
  }
#pragma unroll
  for (int r = 0; r < kRows; ++r) {
    const int32_t row = top + r * row_step;
    if (row >= plane.y.output) break;
    T* target =
        tensors.output +
        (((image * plane.y.output + row) * plane.x.output + x) * plane.output_channels + channel);
    constexpr int kWidth = std::min<int>(kOutputs, 16 / sizeof(T));
    Pack<T, kWidth> pixels;
#pragma unroll
    for (int q = 0; q < kOutputs; ++q) {
      pixels.values[q % kWidth] = ToPixel<T>(totals[r][q]);
      if (kOutputs == kQuad && !groups.stores_packs && in_group + q < groups.outputs)
        target[q] = pixels.values[q];
      if (groups.stores_packs && q % kWidth == kWidth - 1)
        Pack<T, kWidth>::At(target + q + 1 - kWidth) = pixels;
    }
  }
}

}  // namespace fenc::cuda
