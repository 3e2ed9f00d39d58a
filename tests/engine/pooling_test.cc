#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <vector>

#include "engine/ops/movement.h"
#include "tests/support/graph_test.h"

namespace fenc {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Case {
  bool takes_max;
  DataType type;
};
constexpr Case kCases[] = {
    {true, DataType::kInt8},  {true, DataType::kUint8}, {true, DataType::kFp16},
    {true, DataType::kFp32},  {true, DataType::kFp64},  {false, DataType::kFp16},
    {false, DataType::kFp32}, {false, DataType::kFp64},
};

struct Pooling {
  Case pool;
  int64_t images = 1;
  int64_t channels = 1;
  std::vector<WindowAxis> axes;  // Their outputs come from the result.
  bool count_padding = false;
  bool global = false;
};

// The plain reference, on channels-last data.
double PoolWindow(const Pooling& given, const std::vector<double>& input, int64_t element) {
  std::array<WindowAxis, 3> axes;
  std::ranges::copy(given.axes, axes.end() - std::ssize(given.axes));
  const auto& [d, h, w] = axes;
  const int64_t pixel = element / given.channels;
  const int64_t image = pixel / w.output / h.output / d.output;
  double sum = 0;
  double max = -kInfinity;
  int64_t divisor = 0;
  for (int64_t tap = 0; tap < d.kernel * h.kernel * w.kernel; ++tap) {
    const auto at = [](const WindowAxis& axis, int64_t position, int64_t index) {
      return position % axis.output * axis.stride - axis.pad_begin +
             index % axis.kernel * axis.dilation;
    };
    const int64_t x = at(w, pixel, tap);
    const int64_t y = at(h, pixel / w.output, tap / w.kernel);
    const int64_t z = at(d, pixel / w.output / h.output, tap / w.kernel / h.kernel);
    const bool padded =
        x < w.input + w.pad_end && y < h.input + h.pad_end && z < d.input + d.pad_end;
    const bool inside = x >= 0 && y >= 0 && z >= 0 && x < w.input && y < h.input && z < d.input;
    divisor += (given.count_padding ? padded : inside) ? 1 : 0;
    if (!inside) continue;
    const int64_t place = ((image * d.input + z) * h.input + y) * w.input + x;
    const double value = input[place * given.channels + element % given.channels];
    sum += value;
    if (std::isnan(value) || value > max) max = value;
  }
  return given.pool.takes_max ? max : sum / static_cast<double>(std::max<int64_t>(divisor, 1));
}

class PoolingTest : public GraphTest {
 protected:
  // Small whole numbers, whose sums are exact in every type; and some oddities.
  std::vector<double> RandomValues(int64_t size, DataType type, int64_t odd_one_in) {
    std::vector<double> values(size);
    for (double& value : values) {
      value = static_cast<double>(type == DataType::kUint8 ? Uniform(200, 255) : Uniform(-40, 9));
      if (IsFloat(type) && Uniform(1, odd_one_in) == 1)
        value = Uniform(0, 1) == 0 ? NAN : -kInfinity;
    }
    return values;
  }

  std::string AddPool(const Pooling& given, const TensorType& type) {
    const auto list = [&](int64_t WindowAxis::* member, std::vector<int64_t> values = {}) {
      for (const WindowAxis& axis : given.axes) values.push_back(axis.*member);
      return values;
    };
    std::map<std::string, Attribute> attributes = {
        {"kernel_shape", Ints(list(&WindowAxis::kernel))},
        {"strides", Ints(list(&WindowAxis::stride))},
        {"dilations", Ints(list(&WindowAxis::dilation))},
        {"pads", Ints(list(&WindowAxis::pad_end, list(&WindowAxis::pad_begin)))},
        {"ceil_mode", Uniform(0, 1)}};
    if (!given.pool.takes_max) attributes["count_include_pad"] = int64_t{given.count_padding};
    if (given.global) attributes.clear();
    const std::string op_type = std::string(given.global ? "Global" : "") +
                                (given.pool.takes_max ? "MaxPool" : "AveragePool");
    graph = {};
    const std::string planes =
        graph.Add("Transpose", {graph.Input(type)}, {{"perm", Ints(ToChannelsFirst(type.rank()))}});
    return graph.Add("Transpose", {graph.Add(op_type, {planes}, attributes)},
                     {{"perm", Ints(ToChannelsLast(type.rank()))}});
  }

  void Check(Pooling given) {
    TensorType type{given.pool.type, {given.images}};
    int64_t taps = 1;
    for (const WindowAxis& axis : given.axes) {
      type.shape.push_back(axis.input);
      taps *= axis.kernel;
    }
    type.shape.push_back(given.channels);
    const std::vector<double> input = RandomValues(Product(type.shape), type.dtype, 40 + 4 * taps);
    const GraphResult result = Run(AddPool(given, type), {TensorOf(type, input)}, {});
    ASSERT_EQ(result.outcome.status, absl::OkStatus());
    for (size_t axis = 0; axis < given.axes.size(); ++axis)
      given.axes[axis].output = result.shape[axis + 1];
    for (int64_t i = 0; i < std::ssize(result.values); ++i) {
      const Word word = ConvertedWord(PoolWindow(given, input, i), type.dtype);
      const auto wanted = FromWord<double>(Apply({Op::kCast, type.dtype, DataType::kFp64}, word));
      ASSERT_EQ(result.values[i], std::isnan(wanted) ? kNanMarker : wanted) << "element " << i;
    }
  }

  WindowAxis RandomAxis() {
    WindowAxis axis{
        0, 0, Uniform(1, 3), Uniform(1, 3), Uniform(1, 2), Uniform(0, 2), Uniform(0, 2)};
    axis.input = std::max(Uniform(1, 8), axis.extent() - axis.pad_begin - axis.pad_end);
    return axis;
  }
};

TEST_P(PoolingTest, RandomWindowsInOneTwoAndThreeDimensions) {
  for (int round = 0; round < 240; ++round) {
    SCOPED_TRACE(round);
    Pooling given{kCases[round % std::size(kCases)], Uniform(1, 3),
                  std::array{1, 3, 4, 19}[Uniform(0, 3)]};
    given.count_padding = Uniform(0, 1) == 1;
    for (int64_t axis = round % 3; axis < 3; ++axis) given.axes.push_back(RandomAxis());
    Check(given);
  }
}

TEST_P(PoolingTest, TheUsualWindowsOnImagesOfSeveralTiles) {
  for (const Case pool : kCases) {
    for (const auto& [kernel, pad] : {std::pair{2, 0}, {3, 1}}) {
      Check({pool, 2, 3, {{75, 0, kernel, 2, 1, pad, pad}, {190, 0, kernel, 2, 1, pad, pad}}});
    }
  }
}

TEST_P(PoolingTest, RowsAndWindowsWiderThanTheCpusStrip) {
  for (const auto& [channels, width] : {std::pair{3, 6001}, {700, 31}, {3000, 5}})
    Check({{false, DataType::kFp32}, 1, channels, {{3, 0, 2, 1}, {width, 0, 3, 2, 1, 1, 1}}});
  Check({{false, DataType::kFp32}, 1, 2, {{1500, 0, 1100, 100}}});
}

TEST_P(PoolingTest, GlobalPoolsOfAwkwardSizes) {
  int round = 0;
  for (const int64_t channels : {1, 3, 33, 64, 65, 513}) {
    for (const int64_t length : {1, 7, 20, 131, 4099, 30'011}) {
      if (channels * length > 300'000) continue;
      SCOPED_TRACE(testing::Message() << length << " by " << channels);
      for (int repeat = 0; repeat < (length < 200 ? 5 : 2); ++repeat) {
        Check(
            {kCases[round++ % std::size(kCases)], 2, channels, {{length, 0, length}}, false, true});
      }
    }
  }
}

TEST_P(PoolingTest, TheMeanOfALargeImageKeepsItsPrecision) {
  const TensorType type{DataType::kFp32, {1, 1, 1 << 20}};
  const std::string output = graph.Add("GlobalAveragePool", {graph.Input(type)});
  const GraphResult result = Run(output, {TensorOf(type, std::vector(1 << 20, 0.1))}, {});
  const double last_place = std::nextafter(0.1F, 1.0F) - 0.1F;
  EXPECT_NEAR(result.values.at(0), 0.1F, last_place);
}

TEST_P(PoolingTest, IndicesPointAtTheFirstMaximumInEitherStorageOrder) {
  constexpr int64_t kPlanes = 6;
  constexpr int64_t kHeight = 7;
  constexpr int64_t kWidth = 9;
  for (const Case pool : std::span(kCases).first(5)) {
    for (const int64_t column_major : {0, 1}) {
      const TensorType type{pool.type, {2, kPlanes / 2, kHeight, kWidth}};
      const std::vector<double> input = RandomValues(Product(type.shape), type.dtype, INT32_MAX);
      std::vector<double> wanted;
      for (int64_t window = 0; window < kPlanes * 3 * 4; ++window) {
        const int64_t plane = window / 12 * kHeight * kWidth;
        std::pair<double, int64_t> best{-kInfinity, 0};
        for (int64_t tap = 0; tap < 9; ++tap) {
          const int64_t y = window / 4 % 3 * 2 + tap / 3;
          const int64_t x = window % 4 * 2 + tap % 3;
          const double value = input[plane + y * kWidth + x];
          if (value > best.first)
            best = {value, column_major == 1 ? x * kHeight + y : y * kWidth + x};
        }
        wanted.push_back(static_cast<double>(plane + best.second));
      }
      graph = {};
      graph.Add("MaxPool", {graph.Input(type)},
                {{"kernel_shape", Ints({3, 3})},
                 {"strides", Ints({2, 2})},
                 {"storage_order", column_major}});
      EXPECT_EQ(Run(graph.AddOutput(), {TensorOf(type, input)}, {}).values, wanted);
    }
  }
}

TEST_P(PoolingTest, AnImageWithNoPixelsIsRefusedByAPoolButNotByAReduction) {
  const Literal empty = TensorOf({DataType::kFp32, {2, 1, 0}}, {});
  const std::string input = graph.Input({DataType::kFp32, {2, 1, kFreeDim}});
  const auto reduce = [&](const char* op_type) {
    return Run(graph.Add(op_type, {input, graph.Constant(Ints({2}))}), {empty}, {}).values;
  };
  EXPECT_EQ(reduce("ReduceMax"), std::vector(2, -kInfinity));
  EXPECT_EQ(reduce("ReduceMean"), std::vector(2, kNanMarker));
  EXPECT_EQ(Run(graph.Add("GlobalMaxPool", {input}), {empty}, {}).outcome.status.code(),
            absl::StatusCode::kInvalidArgument);
}

FENC_TEST_ON(PoolingTest, AllTargets());

}  // namespace
}  // namespace fenc
