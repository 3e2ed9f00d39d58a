// A 2-D convolution as its tuned kernels see it.
#pragma once

#include "kernels/core/convolve_step.h"
#include "kernels/core/divisor.h"

namespace fenc::cuda {

template <typename T>
struct Tensors {
  const T* input;
  const T* weights;
  const T* bias;  // Or null.
  T* output;
};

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

// Which column of which image a thread works on, and on which part of its pixels.
struct Place {
  __device__ Place(const Plane& plane, uint32_t lane)
      : image(plane.lanes_per_image.Quotient(lane)),
        across(plane.lanes_per_image.Remainder(lane)),
        x(plane.lanes_per_pixel.Quotient(across)),
        part(plane.lanes_per_pixel.Remainder(across)) {}

  int32_t image;
  int32_t across;  // The lane within its image.
  int32_t x;
  int32_t part;
};

}  // namespace fenc::cuda
