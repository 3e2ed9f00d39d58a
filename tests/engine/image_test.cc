// The tuned image kernels, on every target, against the same graph run step by step in FP64 on the
// CPU. tests/e2e checks that against plain loops.

#include <functional>
#include <string>
#include <vector>

#include "engine/ops/movement.h"
#include "tests/support/graph_test.h"

namespace fenc {
namespace {

class ImageTest : public GraphTest {
 protected:
  // Multiples of 1/64, which FP16 holds.
  Literal Random(const Shape& shape, int64_t least = -128, int64_t most = 128) {
    std::vector<double> values(Product(shape));
    for (double& value : values) value = static_cast<double>(Uniform(least, most)) / 64;
    return TensorOf({type, shape}, values);
  }

  std::string Constant(const Shape& shape) { return graph.Constant(Random(shape, 32, 128)); }
  std::string List(const std::vector<int64_t>& values) { return graph.Constant(Ints(values)); }
  std::string Permute(const std::string& x, const Permutation& order) {
    return graph.Add("Transpose", {x}, {{"perm", Ints(order)}});
  }

  // `build` adds to an NCHW view of a channels-last input, drawing the same numbers both times.
  void Check(const std::function<std::string(std::string, Shape)>& build, DataType tested) {
    const std::mt19937_64 start = random;
    std::vector<GraphResult> results;
    for (const DataType each : {DataType::kFp64, tested}) {
      random = start;
      type = each;
      graph = {};
      const Shape shape = {Uniform(1, 2), std::array{1, 3, 4, 20}[Uniform(0, 3)],
                           2 * Uniform(4, 20), 2 * Uniform(4, 24)};
      const Literal input = Random({shape[0], shape[2], shape[3], shape[1]});
      std::string x = build(Permute(graph.Input(input.type), ToChannelsFirst(4)), shape);
      if (Uniform(0, 2) > 0) x = Permute(x, ToChannelsLast(4));
      results.push_back(results.empty() ? RunAsPlanned(x, {input}, {.fuse = false})
                                        : Run(x, {input}, {.has_cudnn = HasCudnn}));
      ASSERT_EQ(results.back().outcome.status, absl::OkStatus());
    }
    ASSERT_EQ(results[0].shape, results[1].shape);
    double largest = 1;
    for (const double value : results[0].values) largest = std::max(largest, std::abs(value));
    const double tolerance = largest * (tested == DataType::kFp16 ? 4e-3 : 2e-5);
    for (size_t i = 0; i < results[0].values.size(); ++i)
      ASSERT_NEAR(results[0].values[i], results[1].values[i], tolerance) << "element " << i;
  }

  void CheckRounds(int rounds, const std::function<std::string(std::string, Shape)>& build) {
    for (int round = 0; round < rounds && !HasFatalFailure(); ++round) {
      SCOPED_TRACE(round);
      // On the CPU, FP64 would run the very kernels that give the expected values.
      const DataType last = GetParam().device == Device::kCuda ? DataType::kFp64 : DataType::kFp16;
      Check(build, std::array{DataType::kFp32, DataType::kFp32, DataType::kFp16, last}[round % 4]);
    }
  }

  // Adds an operator that image fusion takes, and keeps `shape` up to date.
  std::string Grow(const std::string& x, Shape& shape) {
    const auto pick = [&](std::vector<std::string> choices) {
      return choices[Uniform(0, std::ssize(choices) - 1)];
    };
    const int64_t n = shape[0];
    const int64_t c = shape[1];
    int64_t& h = shape[2];
    int64_t& w = shape[3];
    switch (Uniform(0, 7)) {
      case 0:
        return graph.Add(pick({"Add", "Sub", "Mul", "Div"}), {x, Constant({c, 1, 1})});
      case 1:
        return graph.Add("Relu", {x});
      case 2:
        h += 2;
        w += 4;
        return graph.Add("Pad", {x, List({0, 0, 2, 1, 0, 0, 0, 3}), Constant({})},
                         {{"mode", pick({"constant", "reflect", "edge", "wrap"})}});
      case 3:
        if (w < 4) return x;
        w -= 2;
        return graph.Add("Slice", {x, List({-2}), List({0}), List({3}), List({-1})});
      case 4:
        if (h % 2 != 0 || w % 2 != 0) return x;
        shape = {n, c * 4, h / 2, w / 2};
        return graph.Add("SpaceToDepth", {x}, {{"blocksize", int64_t{2}}});
      case 5:
        if (c % 4 != 0) return x;
        shape = {n, c / 4, h * 2, w * 2};
        return graph.Add("DepthToSpace", {x},
                         {{"blocksize", int64_t{2}}, {"mode", pick({"DCR", "CRD"})}});
      case 6:
        return graph.Add(pick({"MaxPool", "AveragePool"}), {x},
                         {{"kernel_shape", Ints({3, 3})}, {"pads", Ints({1, 1, 1, 1})}});
      default:
        shape = {n, c, Uniform(2, 30), Uniform(2, 30)};
        return graph.Add(
            "Resize", {x, "", "", List({n, c, h, w})},
            {{"mode", pick({"nearest", "linear", "cubic"})}, {"antialias", Uniform(0, 1)}});
    }
  }

  DataType type = DataType::kFp32;
};

TEST_P(ImageTest, RandomChains) {
  CheckRounds(80, [&](std::string x, Shape shape) {
    for (int i = 0; i < 5; ++i) x = Grow(x, shape);
    return Uniform(0, 5) == 0 ? graph.Add("GlobalAveragePool", {x}) : x;
  });
}

TEST_P(ImageTest, PaddingOnEitherSideOfAWindow) {
  CheckRounds(48, [&](std::string x, const Shape& shape) {
    const auto pad = [&](const std::string& image) {
      return graph.Add("Pad", {image, List({0, 0, 4, 1, 0, 0, 0, 4}), Constant({})});
    };
    const bool pads_first = Uniform(0, 1) == 0;
    if (pads_first) x = pad(x);
    const int64_t side = Uniform(2, 4);
    x = Uniform(0, 2) == 0 ? graph.Add("Resize", {x, "", "", List({shape[0], shape[1], 11, 23})},
                                       {{"mode", std::string("linear")}})
                           : graph.Add(Uniform(0, 1) == 0 ? "MaxPool" : "AveragePool", {x},
                                       {{"kernel_shape", Ints({side, side})}});
    return pads_first ? x : pad(x);
  });
}

TEST_P(ImageTest, Convolutions) {
  CheckRounds(40, [&](const std::string& x, const Shape& shape) {
    const bool transposed = Uniform(0, 2) == 0;
    const int64_t groups = Uniform(0, 2) == 0 ? shape[1] : 1;
    const int64_t outputs = groups > 1 ? Uniform(1, 2) : std::array{1, 3, 8, 17}[Uniform(0, 3)];
    Shape weights = {groups * outputs, shape[1] / groups, 2 * Uniform(0, 2) + 1, Uniform(1, 4)};
    if (transposed) weights = {shape[1], outputs, weights[2], weights[3]};
    const int64_t pad = Uniform(0, 2);
    return graph.Add(transposed ? "ConvTranspose" : "Conv",
                     {x, graph.Constant(Random(weights)), Constant({groups * outputs})},
                     {{"group", groups},
                      {"strides", Ints({Uniform(1, 2), Uniform(1, 3)})},
                      {"dilations", Ints({1, Uniform(1, 2)})},
                      {"pads", Ints({pad, 1, pad, 1})}});
  });
}

TEST_P(ImageTest, GridSamples) {
  CheckRounds(18, [&](const std::string& x, const Shape& shape) {
    return graph.Add(
        "GridSample", {x, graph.Constant(Random({shape[0], 19, 23, 2}, -200, 200))},
        {{"mode", std::array<std::string, 3>{"nearest", "linear", "cubic"}[Uniform(0, 2)]},
         {"padding_mode",
          std::array<std::string, 3>{"zeros", "border", "reflection"}[Uniform(0, 2)]},
         {"align_corners", Uniform(0, 1)}});
  });
}

TEST_P(ImageTest, LocalResponseNormalisations) {
  CheckRounds(12, [&](const std::string& x, const Shape& /*shape*/) {
    return graph.Add(
        "LRN", {x},
        {{"size", Uniform(1, 6)}, {"alpha", 0.5F}, {"beta", Uniform(0, 1) == 0 ? 0.75F : 0.4F}});
  });
}

TEST_P(ImageTest, AMeanFarFromZeroIsSubtractedBeforeScaling) {
  const TensorType pixel{DataType::kFp32, {1, 1, 1, 1}};
  const std::string centred =
      graph.Add("Sub", {graph.Input(pixel), graph.Constant(TensorOf(pixel, {1e6}))});
  const std::string output = graph.Add("Div", {centred, graph.Constant(TensorOf(pixel, {0.003}))});
  EXPECT_NEAR(Run(output, {TensorOf(pixel, {1e6 + 1})}, {}).values.at(0), 1 / 0.003, 1e-3);
}

TEST_P(ImageTest, AnImageThatIsAlsoAParameterIsNotTakenForAConstant) {
  const TensorType pixel{DataType::kFp32, {1, 3, 1, 1}};
  const std::string x = graph.Input(pixel);
  const std::string difference =
      graph.Add("Sub", {graph.Constant(TensorOf(pixel, {10, 20, 30})), x});
  const std::string output =
      graph.Add("Pad", {difference, List({0, 1, 0, 0, 0, 0, 0, 0}), graph.Add("ReduceMin", {x})});
  EXPECT_EQ(Run(output, {TensorOf(pixel, {1, 2, 3})}, {}).values,
            (std::vector<double>{1, 9, 18, 27}));
}

TEST_P(ImageTest, BindingsWithLargeTablesDoNotPileUp) {
  const std::string x = graph.Input({DataType::kUint8, {kFreeDim}});
  const std::string output = graph.Add("Pad", {x, List({0, 3'000'000})});
  const auto program =
      Program::Create(graph.Plan({output}, {GetParam().device}).value(), backends).value();
  const std::weak_ptr<const Binding> first = program->Bind({{{1}}, {0}}).value();
  for (int64_t size = 2; size < 4; ++size) ASSERT_TRUE(program->Bind({{{size}}, {0}}).ok());
  EXPECT_TRUE(first.expired());
}

FENC_TEST_ON(ImageTest, AllTargets());

}  // namespace
}  // namespace fenc
