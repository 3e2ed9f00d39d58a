#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "tests/support/target_test.h"

namespace fenc {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Case {
  Reducer reducer;
  DType type;
};
constexpr Case kCases[] = {
    {Reducer::kMax, DType::kInt8},     {Reducer::kMax, DType::kUint8},
    {Reducer::kMax, DType::kFloat16},  {Reducer::kMax, DType::kFloat32},
    {Reducer::kMax, DType::kFloat64},  {Reducer::kMean, DType::kFloat16},
    {Reducer::kMean, DType::kFloat32}, {Reducer::kMean, DType::kFloat64},
};

template <typename Visit>
void WithElementType(DType type, Visit&& visit) {
  WithReducer<float>(Reducer::kMax, type, [&]<typename Op>(Op) { visit(typename Op::Element{}); });
}

// The plain reference: it is fed a window's values in row-major order.
struct Pooled {
  void Add(double value, int64_t position) {
    sum += value;
    ++count;
    if (index >= 0 && (std::isnan(max) || value <= max)) return;
    max = value;
    index = position;
  }

  double Result(Case pool, int64_t divisor) const {
    if (pool.reducer == Reducer::kMean) return sum / static_cast<double>(divisor);
    if (pool.type == DType::kInt8) return std::max(max, -128.0);
    return pool.type == DType::kUint8 ? std::max(max, 0.0) : max;
  }

  double sum = 0;
  double max = -kInfinity;
  int64_t index = -1;
  int64_t count = 0;
};

Pooled PoolWindow(const WindowStep& step, const std::vector<double>& input, int64_t element,
                  int64_t& divisor) {
  const auto& [d, h, w] = step.axes;
  const int64_t channel = element % step.channels;
  const int64_t pixel = element / step.channels;
  const int64_t image = pixel / w.output / h.output / d.output;
  Pooled pooled;
  divisor = 0;
  for (int64_t tap = 0; tap < d.kernel * h.kernel * w.kernel; ++tap) {
    const auto at = [](const WindowAxis& axis, int64_t position, int64_t index) {
      return position % axis.output * axis.stride - axis.pad_begin +
             index % axis.kernel * axis.dilation;
    };
    const int64_t x = at(w, pixel, tap);
    const int64_t y = at(h, pixel / w.output, tap / w.kernel);
    const int64_t z = at(d, pixel / w.output / h.output, tap / w.kernel / h.kernel);
    if (x < w.input + w.pad_end && y < h.input + h.pad_end && z < d.input + d.pad_end) ++divisor;
    if (x < 0 || y < 0 || z < 0 || x >= w.input || y >= h.input || z >= d.input) continue;
    const int64_t row_major = (z * h.input + y) * w.input + x;
    const int64_t column_major = (x * h.input + y) * d.input + z;
    const int64_t plane = (image * step.channels + channel) * step.InputPixels();
    pooled.Add(input[(image * step.InputPixels() + row_major) * step.channels + channel],
               plane + (step.indices == WindowStep::Indices::kRowMajor ? row_major : column_major));
  }
  divisor = std::max<int64_t>(step.count_padding ? divisor : pooled.count, 1);
  return pooled;
}

class PoolingTest : public TargetTest {
 protected:
  // Small whole numbers, so that every type holds them and ties are common; and some oddities.
  std::vector<double> RandomValues(int64_t size, DType type, int64_t odd_one_in) {
    const bool integer = SizeOf(type) == 1;
    std::vector<double> values(size);
    for (double& value : values) {
      value = static_cast<double>(type == DType::kUint8 ? Uniform(200, 255) : Uniform(-40, 9));
      if (!integer && Uniform(1, odd_one_in) == 1) value = Uniform(0, 1) == 0 ? NAN : -kInfinity;
    }
    return values;
  }

  StepResult RunAndCompare(const Step& step, DType type, const std::vector<double>& input,
                           const std::vector<double>& expected, bool with_indices = false) {
    StepResult result;
    WithElementType(type, [&]<typename T>(T) {
      const auto convert = [](double value) { return T(static_cast<ComputeType<T>>(value)); };
      std::vector<T> typed(input.size());
      std::ranges::transform(input, typed.begin(), convert);
      std::vector<int64_t> sizes = {std::ssize(expected) * SizeOf(type)};
      if (with_indices) sizes.push_back(std::ssize(expected) * 8);
      result = RunStep(step, {BufferOf(typed)}, sizes);
      for (size_t i = 0; i < expected.size(); ++i) {
        // Sums of small whole numbers are exact, so only the one division rounds.
        const auto got = static_cast<ComputeType<T>>(result.outputs[0].data<T>()[i]);
        const auto wanted = static_cast<ComputeType<T>>(convert(expected[i]));
        ASSERT_TRUE(got == wanted || (std::isnan(got) && std::isnan(wanted)))
            << "element " << i << " is " << got << ", not " << wanted;
      }
    });
    return result;
  }

  void Check(const WindowStep& step) {
    const std::vector<double> input =
        RandomValues(step.images * step.InputPixels() * step.channels, step.type, 50);
    std::vector<double> expected;
    std::vector<int64_t> indices;
    for (int64_t element = 0; element < step.OutputElements(); ++element) {
      int64_t divisor = 0;
      const Pooled pooled = PoolWindow(step, input, element, divisor);
      expected.push_back(pooled.Result({step.reducer, step.type}, divisor));
      indices.push_back(pooled.index);
    }
    const bool with_indices = step.indices != WindowStep::Indices::kNone;
    const StepResult result = RunAndCompare(step, step.type, input, expected, with_indices);
    if (with_indices) {
      ASSERT_EQ(VectorOf<int64_t>(result.outputs[1]), indices);
    }
  }

  void Check(const ReduceStep& step) {
    const std::vector<double> input =
        RandomValues(step.outer * step.length * step.inner, step.type, 4 * step.length + 1);
    std::vector<double> expected;
    for (int64_t element = 0; element < step.outer * step.inner; ++element) {
      Pooled pooled;
      for (int64_t row = 0; row < step.length; ++row) {
        pooled.Add(
            input[(element / step.inner * step.length + row) * step.inner + element % step.inner],
            row);
      }
      expected.push_back(pooled.Result({step.reducer, step.type}, step.length));
    }
    RunAndCompare(step, step.type, input, expected);
  }

  // The last window may overhang the padding, as under ceil_mode.
  WindowAxis RandomAxis() {
    WindowAxis axis{Uniform(1, 8), 0, Uniform(1, 3), Uniform(1, 3), Uniform(1, 2), Uniform(0, 2),
                    Uniform(0, 2)};
    const int64_t travel = axis.input + axis.pad_begin + axis.pad_end - 1 -
                           (axis.kernel - 1) * axis.dilation + Uniform(0, axis.stride - 1);
    axis.output = std::max<int64_t>(travel, 0) / axis.stride + 1;
    return axis;
  }
};

TEST_P(PoolingTest, RandomWindowsInOneTwoAndThreeDimensions) {
  for (int round = 0; round < 240; ++round) {
    SCOPED_TRACE(round);
    const Case pool = kCases[round % std::size(kCases)];
    WindowStep step{.type = pool.type,
                    .reducer = pool.reducer,
                    .count_padding = Uniform(0, 1) == 1,
                    .images = Uniform(1, 3),
                    .channels = std::array{1, 3, 4, 19}[Uniform(0, 3)]};
    if (pool.reducer == Reducer::kMax)
      step.indices = static_cast<WindowStep::Indices>(Uniform(0, 2));
    for (int64_t axis = round % 3; axis < 3; ++axis) step.axes[axis] = RandomAxis();
    Check(step);
  }
}

TEST_P(PoolingTest, RowsAndWindowsWiderThanTheCpusStrip) {
  for (const auto& [channels, width] : {std::pair{3, 6001}, {700, 31}, {3000, 5}}) {
    const WindowAxis rows{3, 2, 2, 1};
    const WindowAxis columns{width, width / 2 + 1, 3, 2, 1, 1, 1};
    Check({.reducer = Reducer::kMean,
           .images = 1,
           .channels = channels,
           .axes = {{{}, rows, columns}}});
  }
}

TEST_P(PoolingTest, GlobalPoolsOfAwkwardSizes) {
  int round = 0;
  for (const int64_t inner : {1, 3, 33, 64, 65, 513}) {
    for (const int64_t length : {0, 1, 7, 20, 131, 4099}) {
      if (inner * length > 300'000) continue;
      SCOPED_TRACE(testing::Message() << length << " by " << inner);
      for (int repeat = 0; repeat < (length < 200 ? 5 : 1); ++repeat) {
        const Case pool = kCases[round++ % std::size(kCases)];
        Check(ReduceStep{pool.type, pool.reducer, 2, length, inner});
      }
    }
  }
}

TEST_P(PoolingTest, TheMeanOfALargeImageKeepsItsPrecision) {
  const std::vector<double> input(1 << 20, double{0.1F});
  RunAndCompare(ReduceStep{DType::kFloat32, Reducer::kMean, 1, 1 << 20, 1}, DType::kFloat32, input,
                {input[0]});
}

FENC_TEST_ON(PoolingTest, AllTargets());

}  // namespace
}  // namespace fenc
