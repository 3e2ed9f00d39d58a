// Convolution of each channel with a filter of its own.
#pragma once

#include "kernels/cuda/convolve_plane.cuh"
#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/pixel.cuh"

namespace fenc::cuda {

constexpr int kDepthwiseRows = 16;

// Unless kAtEdge, every row that is read or written is inside the image.
template <typename T, int kHeight, bool kAtEdge>
__device__ __forceinline__ void ConvolveRun(const Plane& plane, const Tensors<T>& tensors,
                                            const Place& place, int32_t top) {
  const int32_t pitch = plane.x.input * plane.input_channels;
  const int32_t first_row = top - plane.y.pad;
  const T* source = tensors.input + (place.image * plane.y.input * pitch + place.part);
  const T* weights = tensors.weights + place.part * kHeight * plane.x.kernel;

  float totals[kDepthwiseRows];
  const float bias = tensors.bias != nullptr ? LoadPixel(tensors.bias + place.part) : 0;
#pragma unroll
  for (float& total : totals) total = bias;
#pragma unroll 1
  for (int k = 0; k < plane.x.kernel; ++k) {
    const int32_t column = place.x * plane.x.stride.value() - plane.x.pad + k * plane.x.dilation;
    if (column < 0 || column >= plane.x.input) continue;
    const T* line = source + (column * plane.input_channels + int64_t{first_row} * pitch);
    float values[kDepthwiseRows + kHeight - 1];
#pragma unroll
    for (int i = 0; i < kDepthwiseRows + kHeight - 1; ++i, line = Advance(line, pitch)) {
      const bool outside = kAtEdge && (first_row + i < 0 || first_row + i >= plane.y.input);
      values[i] = outside ? 0 : LoadPixel(line);
    }
#pragma unroll
    for (int j = 0; j < kHeight; ++j) {
      const float weight = LoadPixel(Advance(weights, j * plane.x.kernel + k));
#pragma unroll
      for (int r = 0; r < kDepthwiseRows; ++r) totals[r] = fma(values[r + j], weight, totals[r]);
    }
  }
  const int32_t width = plane.lanes_per_image.value();
  T* target = tensors.output + ((place.image * plane.y.output + top) * width + place.across);
#pragma unroll
  for (int r = 0; r < kDepthwiseRows; ++r, target = Advance(target, width)) {
    if (!kAtEdge || top + r < plane.y.output) *target = ToPixel<T>(totals[r]);
  }
}

// A thread makes a run of rows of one column and channel, so each input that it loads serves up to
// kHeight outputs.
template <typename T, int kHeight>
__global__ void __launch_bounds__(kBlockThreads, 4)
    Depthwise(const __grid_constant__ Plane plane, const Tensors<T> tensors) {
  // Neighbouring blocks go down the image, so that the rows they share are still in L2.
  const uint32_t runs = (plane.y.output + kDepthwiseRows - 1) / kDepthwiseRows;
  const uint32_t lane = blockIdx.x / runs * kBlockThreads + threadIdx.x;
  if (lane >= plane.lanes) return;
  const Place place(plane, lane);
  const int32_t top = blockIdx.x % runs * kDepthwiseRows;
  const int32_t end = top + kDepthwiseRows;
  const bool at_edge =
      top < plane.y.pad || end > plane.y.output || end + kHeight - 1 - plane.y.pad > plane.y.input;
  at_edge ? ConvolveRun<T, kHeight, true>(plane, tensors, place, top)
          : ConvolveRun<T, kHeight, false>(plane, tensors, place, top);
}

}  // namespace fenc::cuda
