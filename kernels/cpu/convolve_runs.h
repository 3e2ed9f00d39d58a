// Cuts the rows of a convolution's output into runs of pixels whose windows have the same taps
// inside the input, so that the kernel's loops need no test of bounds.
//
// A 3x3 Conv with a padding of 1 has three runs in a row: the first pixel, the last, and all
// between. A ConvTranspose of stride 2 has that for its even pixels, and again for its odd ones.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/core/convolve_step.h"

namespace fenc::cpu {

class ConvolveRuns {
 public:
  struct Run {
    int64_t column;  // Of its first pixel.
    int64_t pixels;
  };
  struct Tap {
    int64_t input;  // The element where its pixel starts, for a run's first pixel.
    int64_t index;  // Among the window's taps.
  };

  ConvolveRuns(const ConvolveStep& step, int64_t most_pixels);

  // How many pixels apart a run's neighbours read, and write.
  int64_t input_step() const { return step_.transposed ? 1 : step_.axes[2].stride; }
  int64_t output_step() const { return step_.transposed ? step_.axes[2].stride : 1; }

  // They are the same in every row.
  std::span<const Run> runs() const { return runs_; }

  // `row` counts through all images and layers. The result is valid until the next call.
  std::span<const Tap> TapsInside(int64_t row, const Run& run);

 private:
  const ConvolveStep& step_;
  std::vector<Run> runs_;
  std::vector<Tap> taps_;
};

}  // namespace fenc::cpu
