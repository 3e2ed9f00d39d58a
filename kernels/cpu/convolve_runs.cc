#include "kernels/cpu/convolve_runs.h"

#include <algorithm>

namespace fenc::cpu {

ConvolveRuns::ConvolveRuns(const ConvolveStep& step, int64_t most_pixels) : step_(step) {
  const WindowAxis& x = step.axes[2];
  const auto same_taps = [&](int64_t a, int64_t b) {
    for (int64_t k = 0; k < x.kernel; ++k) {
      if ((step.Source(x, a, k) < 0) != (step.Source(x, b, k) < 0)) return false;
    }
    return true;
  };
  for (int64_t phase = 0; phase < std::min(output_step(), x.output); ++phase) {
    for (int64_t column = phase; column < x.output; column += output_step()) {
      if (column == phase || runs_.back().pixels == most_pixels ||
          !same_taps(runs_.back().column, column))
        runs_.push_back({column, 0});
      ++runs_.back().pixels;
    }
  }
}

std::span<const ConvolveRuns::Tap> ConvolveRuns::TapsInside(int64_t row, const Run& run) {
  const auto& [z, y, x] = step_.axes;
  taps_.clear();
  const int64_t image = row / y.output / z.output;
  for (int64_t i = 0; i < z.kernel; ++i) {
    const int64_t layer = step_.Source(z, row / y.output % z.output, i);
    for (int64_t j = 0; layer >= 0 && j < y.kernel; ++j) {
      const int64_t line = step_.Source(y, row % y.output, j);
      const int64_t start = ((image * z.input + layer) * y.input + line) * x.input;
      for (int64_t k = 0; line >= 0 && k < x.kernel; ++k) {
        const int64_t column = step_.Source(x, run.column, k);
        if (column < 0) continue;
        taps_.push_back(
            {(start + column) * step_.input_channels(), (i * y.kernel + j) * x.kernel + k});
      }
    }
  }
  return taps_;
}

}  // namespace fenc::cpu
