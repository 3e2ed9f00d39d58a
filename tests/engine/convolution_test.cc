// Conv and ConvTranspose on every target, against plain loops. The values are small whole numbers,
// whose sums are exact in every type and in any order.

#include <string>
#include <vector>

#include "engine/ops/movement.h"
#include "tests/support/graph_test.h"

namespace fenc {
namespace {

struct Convolution {
  int64_t groups = 1;
  int64_t inputs = 1;  // Channels of one group, as are the outputs.
  int64_t outputs = 1;
  WindowAxis rows;
  WindowAxis columns;
  bool transposed = false;
};

// The image and the result are channels-last, and the weights are as ONNX has them.
std::vector<double> Expected(const Convolution& given, const Shape& shape,
                             const std::vector<double>& image, const std::vector<double>& weights,
                             const std::vector<double>& biases) {
  const auto& [groups, inputs, outputs, y, x, transposed] = given;
  std::vector<double> result(Product(shape));
  for (size_t i = 0; i < result.size(); ++i) result[i] = biases[i % biases.size()];
  // Each tap joins a pixel of the strided side to one of the other: transposing swaps the sides.
  const Shape input = {shape[0], y.input, x.input};
  const Shape& strided = transposed ? input : shape;
  const Shape& dense = transposed ? shape : input;
  const int64_t taps = y.kernel * x.kernel;
  for (int64_t pixel = 0; pixel < strided[0] * strided[1] * strided[2]; ++pixel) {
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t row =
          pixel / strided[2] % strided[1] * y.stride - y.pad_begin + tap / x.kernel * y.dilation;
      const int64_t column =
          pixel % strided[2] * x.stride - x.pad_begin + tap % x.kernel * x.dilation;
      if (row < 0 || row >= dense[1] || column < 0 || column >= dense[2]) continue;
      const int64_t other = (pixel / strided[2] / strided[1] * dense[1] + row) * dense[2] + column;
      for (int64_t to = 0; to < groups * outputs; ++to) {
        for (int64_t i = 0; i < inputs; ++i) {
          const int64_t from = to / outputs * inputs + i;
          const int64_t pair = transposed ? from * outputs + to % outputs : to * inputs + i;
          result[(transposed ? other : pixel) * groups * outputs + to] +=
              image[(transposed ? pixel : other) * groups * inputs + from] *
              weights[pair * taps + tap];
        }
      }
    }
  }
  return result;
}

class ConvolutionTest : public GraphTest {
 protected:
  std::vector<double> Random(const Shape& shape) {
    std::vector<double> values(Product(shape));
    for (double& value : values) value = static_cast<double>(Uniform(-1, 1));
    return values;
  }

  WindowAxis RandomAxis(int64_t longest) {
    WindowAxis axis{.kernel = Uniform(1, 4),
                    .stride = Uniform(0, 1) == 0 ? 1 : Uniform(2, 3),
                    .dilation = Uniform(1, 2),
                    .pad_begin = Uniform(0, 3)};
    axis.input = axis.extent() + Uniform(3, longest);
    return axis;
  }

  void Check(const Convolution& given, DataType type) {
    const auto& [groups, inputs, outputs, y, x, transposed] = given;
    const Shape image_shape = {Uniform(1, 2), y.input, x.input, groups * inputs};
    const Shape weight_shape = transposed ? Shape{groups * inputs, outputs, y.kernel, x.kernel}
                                          : Shape{groups * outputs, inputs, y.kernel, x.kernel};
    const std::vector<double> image = Random(image_shape);
    const std::vector<double> weights = Random(weight_shape);
    const std::vector<double> biases = Random({groups * outputs});
    graph = {};
    const std::string planes = graph.Add("Transpose", {graph.Input({type, image_shape})},
                                         {{"perm", Ints(ToChannelsFirst(4))}});
    const std::string convolved =
        graph.Add(transposed ? "ConvTranspose" : "Conv",
                  {planes, graph.Constant(TensorOf({type, weight_shape}, weights)),
                   graph.Constant(TensorOf({type, {groups * outputs}}, biases))},
                  {{"group", groups},
                   {"strides", Ints({y.stride, x.stride})},
                   {"dilations", Ints({y.dilation, x.dilation})},
                   {"pads", Ints({y.pad_begin, x.pad_begin, 0, 0})}});
    const GraphResult result =
        Run(graph.Add("Transpose", {convolved}, {{"perm", Ints(ToChannelsLast(4))}}),
            {TensorOf({type, image_shape}, image)}, {});
    ASSERT_EQ(result.outcome.status, absl::OkStatus());
    ASSERT_EQ(result.values, Expected(given, result.shape, image, weights, biases));
  }
};

TEST_P(ConvolutionTest, ChannelsThatFillPartOfAVectorOrSeveral) {
  const std::vector<Convolution> channels = {
      {1, 1, 1},  {3, 1, 1}, {12, 1, 1}, {37, 1, 1}, {1, 3, 3}, {1, 2, 7},
      {1, 5, 21}, {3, 1, 2}, {2, 3, 9},  {1, 2, 70}, {2, 4, 1},
  };
  for (int round = 0; round < 132 && !HasFatalFailure(); ++round) {
    SCOPED_TRACE(round);
    Convolution given = channels[round % channels.size()];
    given.rows = RandomAxis(4);
    given.columns = RandomAxis(Uniform(0, 1) == 0 ? 8 : 70);
    given.transposed = round % 4 == 3;
    Check(given, std::array{DataType::kFp32, DataType::kFp16, DataType::kFp64}[round % 3]);
  }
}

TEST_P(ConvolutionTest, SquareFiltersOfEachChannelAndSixteenOutputs) {
  const std::vector<Convolution> channels = {
      {2, 1, 1}, {12, 1, 1}, {64, 1, 1}, {1, 3, 16}, {2, 4, 32}};
  for (int round = 0; round < 40 && !HasFatalFailure(); ++round) {
    SCOPED_TRACE(round);
    Convolution given = channels[round % channels.size()];
    const int64_t size = round % 2 == 0 ? 3 : 5;
    given.rows = {.input = Uniform(5, 22), .kernel = size, .pad_begin = Uniform(0, 6)};
    given.columns = {
        .input = Uniform(5, 300 / given.groups + 14), .kernel = size, .pad_begin = Uniform(0, 6)};
    if (given.outputs > 1) given.columns.input = Uniform(5, 20);
    Check(given, round % 8 < 6 ? DataType::kFp16 : DataType::kFp32);
  }
}

TEST_P(ConvolutionTest, MoreRowsThanAGridOfBlocksIsTall) {
  Check({.outputs = 16, .rows = {.input = 262'143}}, DataType::kFp32);
}

TEST_P(ConvolutionTest, WeightsThatTakeSeveralPasses) {
  const WindowAxis axis{.input = 9, .kernel = 3, .pad_begin = 1};
  Check({.inputs = 100, .outputs = 150, .rows = axis, .columns = axis}, DataType::kFp32);
}

TEST_P(ConvolutionTest, AWindowTooLargeToArrange) {
  const WindowAxis axis{.input = 130, .kernel = 130, .pad_begin = 1};
  Check({.groups = 2, .inputs = 2, .outputs = 2, .rows = axis, .columns = axis}, DataType::kFp32);
}

FENC_TEST_ON(ConvolutionTest, AllTargets());

}  // namespace
}  // namespace fenc
