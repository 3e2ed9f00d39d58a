#include "engine/ops/resize_axis.h"

#include <algorithm>
#include <cmath>

namespace fenc {
namespace {

using Transform = ResizeMethod::Transform;

// The input coordinate of an output position, or nothing outside the region of interest. Each
// formula divides last, so that whole and halfway coordinates come out exact.
std::optional<double> Coordinate(const ResizeAxis& axis, Transform transform, int64_t position) {
  const auto x = static_cast<double>(position);
  const auto input = static_cast<double>(axis.input);
  const double centre = (x + 0.5) * input / axis.length;
  // The last output pixel lands on the span's end, so this uses the output's whole length.
  const auto spread = [&](double span) {
    return x * span * (input - 1) / static_cast<double>(axis.output - 1);
  };
  switch (transform) {
    case Transform::kHalfPixel:
      return centre - 0.5;
    case Transform::kHalfPixelSymmetric:
      return input / 2 * (1 - static_cast<double>(axis.output) / axis.length) + centre - 0.5;
    case Transform::kPytorchHalfPixel:
      return axis.output > 1 ? centre - 0.5 : 0;
    case Transform::kAlignCorners:
      return axis.output > 1 ? spread(1) : 0;
    case Transform::kAsymmetric:
      return x * input / axis.length;
    case Transform::kHalfPixelForNearest:
      return centre;
    case Transform::kCrop:
      break;
  }
  const double span = axis.roi_end - axis.roi_start;
  const double at =
      axis.roi_start * (input - 1) + (axis.output > 1 ? spread(span) : span * (input - 1) / 2);
  return at >= 0 && at <= input - 1 ? std::optional(at) : std::nullopt;
}

double Round(double x, ResizeMethod::Rounding rounding, bool shrinks) {
  using enum ResizeMethod::Rounding;
  if (rounding == kHalfDown) return std::ceil(x - 0.5);
  if (rounding == kHalfUp) return std::floor(x + 0.5);
  const bool up = rounding == kUp || (rounding == kUpIfShrinking && shrinks);
  return up ? std::ceil(x) : std::floor(x);
}

// Antialiasing widens the filter by as much as the image shrinks.
double Widening(const ResizeAxis& axis, const ResizeMethod& method) {
  return method.antialias ? std::max(static_cast<double>(axis.input) / axis.length, 1.0) : 1;
}

double Reach(const ResizeAxis& axis, const ResizeMethod& method) {
  return (method.mode == ResizeMethod::Mode::kCubic ? 2 : 1) * Widening(axis, method);
}

}  // namespace

int64_t ResizeAxis::MaxTaps(const ResizeMethod& method) const {
  if (method.mode == ResizeMethod::Mode::kNearest || output == 0) return 1;
  return static_cast<int64_t>(
      std::min(std::ceil(2 * Reach(*this, method)), static_cast<double>(input)));
}

std::vector<int64_t> ResizeAxis::Nearest(const ResizeMethod& method) const {
  const bool shrinks = length < static_cast<double>(input);
  std::vector<int64_t> positions(output, -1);
  for (int64_t position = 0; position < output; ++position) {
    std::optional<double> x = Coordinate(*this, method.transform, position);
    if (!x) continue;
    // A scale such as 0.6 is an FP32, and its error must not tip a whole or halfway coordinate.
    const double half = std::round(*x * 2) / 2;
    if (from_scale && std::abs(*x - half) <= (std::abs(half) + 0.5) * 0x1p-24) x = half;
    positions[position] = static_cast<int64_t>(
        std::clamp(Round(*x, method.rounding, shrinks), 0.0, static_cast<double>(input - 1)));
  }
  return positions;
}

std::optional<int64_t> ResizeAxis::WeightsAt(const ResizeMethod& method, int64_t position,
                                             std::span<double> weights) const {
  const std::optional<double> x = Coordinate(*this, method.transform, position);
  if (!x) return std::nullopt;
  const double reach = Reach(*this, method);
  const double widening = Widening(*this, method);
  const auto leftmost = static_cast<int64_t>(std::floor(*x - reach)) + 1;
  const int64_t first = std::clamp<int64_t>(leftmost, 0, input - std::ssize(weights));
  std::ranges::fill(weights, 0);
  // What lies past an edge repeats the edge, unless it is excluded.
  double total = 0;
  for (int64_t place = leftmost; static_cast<double>(place) < *x + reach; ++place) {
    if (method.exclude_outside && (place < 0 || place >= input)) continue;
    const double distance = std::abs(static_cast<double>(place) - *x) / widening;
    const double weight = method.mode == ResizeMethod::Mode::kLinear
                              ? 1 - distance
                              : CubicWeight(distance, method.cubic_coefficient);
    weights[std::clamp<int64_t>(place - first, 0, std::ssize(weights) - 1)] += weight;
    total += weight;
  }
  for (double& weight : weights) weight = weight == 0 ? 0 : weight / total;
  return first;
}

Windows ResizeAxis::Interpolate(const ResizeMethod& method) const {
  Windows windows{axis, MaxTaps(method)};
  windows.table.resize(output * windows.taps, {Tap::kFilled, 0});
  std::vector<double> weights(windows.taps);
  for (int64_t position = 0; position < output; ++position) {
    const std::optional<int64_t> first = WeightsAt(method, position, weights);
    if (!first) continue;
    const int64_t heaviest = std::ranges::max_element(weights) - weights.begin();
    // 0 * NaN is NaN, so a tap of zero weight rereads the heaviest tap's pixel, not its own.
    for (int64_t i = 0; i < windows.taps; ++i) {
      windows.table[position * windows.taps + i] = {*first + (weights[i] == 0 ? heaviest : i),
                                                    weights[i]};
    }
  }
  return windows;
}

}  // namespace fenc
