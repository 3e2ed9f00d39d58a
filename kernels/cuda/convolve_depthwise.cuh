// Convolution of each channel with a filter of its own.
#pragma once

#include "kernels/cuda/convolve_plane.cuh"
#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/pixel.cuh"

namespace fenc::cuda {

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
      values[i] =
          row < static_cast<uint32_t>(plane.y.input) ? LoadPixel(Advance(line, row * pitch)) : 0;
    }
#pragma unroll
    for (int j = 0; j < kHeight; ++j) {
      const float weight = LoadPixel(Advance(weights, j * plane.x.kernel + k));
#pragma unroll
      for (int r = 0; r < kDepthwiseRows; ++r) totals[r] = fma(values[r + j], weight, totals[r]);
    }
  }
  const int32_t width = plane.lanes_per_image.value();
  T* target = tensors.output + ((image * plane.y.output + top) * width + across);
#pragma unroll
  for (int r = 0; r < kDepthwiseRows; ++r) {
    if (top + r < plane.y.output) *Advance(target, r * width) = ToPixel<T>(totals[r]);
  }
}

}  // namespace fenc::cuda
