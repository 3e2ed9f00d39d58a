// Convolution of each FP16 channel with a small square filter of its own, at a stride of one.
//
// With two bytes to a value, instructions and not memory bound such a convolution. So a thread goes
// down a strip of four columns of two channels, and loads each row of the input once. It adds that
// to the kSize rows of the output that it reaches, of which the oldest is then whole.
#pragma once

#include <cuda_fp16.h>

#include "kernels/cuda/convolve_plane.cuh"
#include "kernels/cuda/pixel.cuh"

namespace fenc::cuda {

constexpr int kStripColumns = 4;
constexpr int kStripChannels = 2;
constexpr int kStripThreads = 128;
using StripPixel = Pack<Half, kStripChannels>;

// Unless kAtEdge, every column that is read or written is inside the image.
template <int kSize, bool kAtEdge>
class Strip {
  static constexpr int kInputs = kStripColumns + kSize - 1;
  using Row = float[kStripColumns][kStripChannels];

 public:
  __device__ Strip(const Plane& plane, const Tensors<Half>& tensors, const Place& place)
      : plane_(plane),
        pairs_(plane.lanes_per_pixel.value()),
        left_(place.x * kStripColumns),
        source_(reinterpret_cast<const uint32_t*>(tensors.input) +
                (place.image * plane.y.input * plane.x.input + left_ - plane.x.pad) *
                    int64_t{pairs_} +
                place.part),
        target_(reinterpret_cast<StripPixel*>(tensors.output) +
                ((place.image * plane.y.output * plane.x.output + left_) * pairs_ + place.part)) {
#pragma unroll
    for (int c = 0; c < kStripChannels; ++c) {
      const int32_t channel = place.part * kStripChannels + c;
      biases_[c] = tensors.bias != nullptr ? LoadPixel(tensors.bias + channel) : 0;
      const Half* weights = Advance(tensors.weights, channel * kSize * kSize);
#pragma unroll
      for (int i = 0; i < kSize * kSize; ++i)
        weights_[i / kSize][i % kSize][c] = LoadPixel(weights + i);
    }
  }

  // Makes the output's rows [top, end).
  __device__ void Run(int32_t top, int32_t end) const {
    Row totals[kSize] = {};  // Row j has had its first j + 1 rows of taps.
    uint32_t next[kInputs];
    Load(top - plane_.y.pad, next);
#pragma unroll 1
    for (int32_t whole = top + 1 - kSize; whole < end; ++whole) {
      float values[kInputs][kStripChannels];
#pragma unroll
      for (int i = 0; i < kInputs * kStripChannels; ++i) {
        values[i / kStripChannels][i % kStripChannels] =
            FromPixel(BitCast<StripPixel>(next[i / kStripChannels]).values[i % kStripChannels]);
      }
      Load(whole + kSize - plane_.y.pad, next);
#pragma unroll
      for (int j = kSize - 1; j >= 0; --j) {
#pragma unroll
        for (int i = 0; i < kStripColumns * kStripChannels; ++i) {
          const int x = i / kStripChannels;
          const int c = i % kStripChannels;
          float total = j == 0 ? biases_[c] : totals[j - 1][x][c];
#pragma unroll
          for (int k = 0; k < kSize; ++k) total = fma(values[x + k][c], weights_[j][k][c], total);
          totals[j][x][c] = total;
        }
      }
      if (whole >= top) Store(whole, totals[kSize - 1]);
    }
  }

 private:
  __device__ void Load(int32_t row, uint32_t (&pixels)[kInputs]) const {
    const bool has_row = row >= 0 && row < plane_.y.input;
    const uint32_t* next = Advance(source_, has_row ? row * plane_.x.input * pairs_ : 0);
#pragma unroll
    for (int k = 0; k < kInputs; ++k, next = Advance(next, pairs_)) {
      const int32_t column = left_ - plane_.x.pad + k;
      const bool inside = has_row && (!kAtEdge || (column >= 0 && column < plane_.x.input));
      pixels[k] = inside ? __ldg(next) : 0;
    }
  }

  __device__ void Store(int32_t row, const Row& totals) const {
    StripPixel* next = Advance(target_, row * plane_.x.output * pairs_);
#pragma unroll
    for (int x = 0; x < kStripColumns; ++x, next = Advance(next, pairs_)) {
      if (!kAtEdge || left_ + x < plane_.x.output)
        *reinterpret_cast<__half2*>(next) = __floats2half2_rn(totals[x][0], totals[x][1]);
    }
  }

  const Plane& plane_;
  const int32_t pairs_;  // Of channels, in a pixel.
  const int32_t left_;
  const uint32_t* const source_;
  StripPixel* const target_;
  float biases_[kStripChannels];
  float weights_[kSize][kSize][kStripChannels];
};

// The plane's lanes count strips, and each is cut into runs of `rows`.
template <int kSize>
__global__ void __launch_bounds__(kStripThreads, 4)
    DepthwiseSquare(const __grid_constant__ Plane plane, const Tensors<Half> tensors,
                    int32_t rows) {
  const uint32_t lane = blockIdx.x * kStripThreads + threadIdx.x;
  if (lane >= plane.lanes) return;
  const Place place(plane, lane);
  const int32_t top = blockIdx.y * rows;
  const int32_t end = min(top + rows, plane.y.output);
  const int32_t left = place.x * kStripColumns;
  const bool at_edge = left < plane.x.pad || left + kStripColumns > plane.x.output ||
                       left + kStripColumns + kSize - 1 - plane.x.pad > plane.x.input;
  // A warp that took both ways would take twice as long.
  __any_sync(__activemask(), at_edge) ? Strip<kSize, true>(plane, tensors, place).Run(top, end)
                                      : Strip<kSize, false>(plane, tensors, place).Run(top, end);
}

}  // namespace fenc::cuda
