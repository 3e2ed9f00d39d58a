// The step that resizes UINT8 images, on every instruction set and device.

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "tests/support/graph_test.h"

namespace fenc {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::Pointwise;

// Pillow's bilinear filter along the middle axis of [outer, length, inner].
std::vector<double> ResizePlainly(const std::vector<double>& levels, int64_t length, int64_t inner,
                                  int64_t new_length) {
  const double scale = static_cast<double>(length) / static_cast<double>(new_length);
  const auto weight = [&](int64_t to, int64_t from) {
    const double distance =
        static_cast<double>(from) + 0.5 - (static_cast<double>(to) + 0.5) * scale;
    return std::max(1 - std::abs(distance) / std::max(scale, 1.0), 0.0);
  };
  std::vector<double> resized(levels.size() / length * new_length);
  for (int64_t to = 0; to < new_length; ++to) {
    double total = 0;
    for (int64_t from = 0; from < length; ++from) total += weight(to, from);
    for (int64_t lane = 0; lane < std::ssize(levels) / length; ++lane) {
      double sum = 0x1p21;
      for (int64_t from = 0; from < length; ++from) {
        if (weight(to, from) == 0) continue;
        sum += std::round(weight(to, from) / total * 0x1p22) *
               levels[(lane / inner * length + from) * inner + lane % inner];
      }
      resized[(lane / inner * new_length + to) * inner + lane % inner] =
          std::min(std::floor(sum * 0x1p-22), 255.0);
    }
  }
  return resized;
}

class ResampleTest : public GraphTest {
 protected:
  // Tall windows, which pass the kernels' rings, and rows that are wider than a strip.
  void StartRandomImage(int round) {
    shape = {Uniform(1, 3), Uniform(1, round % 4 == 0 ? 300 : 30), Uniform(1, 40), Uniform(1, 4)};
    size = {Uniform(1, round % 4 == 0 ? 4 : 40), Uniform(1, round % 4 == 1 ? 300 : 40)};
    FillImage();
  }

  void FillImage() {
    graph = {};
    levels.resize(Product(shape));
    for (double& level : levels) level = static_cast<double>(Uniform(0, 255));
    image = graph.Input({DataType::kUint8, shape});
  }

  std::string Resize(const std::string& input, const std::string& mode) {
    return graph.Add(
        "Resize", {input, "", "", graph.Constant(Ints(size))},
        {{"mode", mode}, {"antialias", 1}, {"exclude_outside", 1}, {"axes", Ints({1, 2})}});
  }

  std::string Cast(const std::string& input) { return graph.Add("Cast", {input}, {{"to", 1}}); }

  // A crop or padding on each side, arithmetic for each channel, their reversal, and NCHW.
  std::string Finish(std::string floats) {
    const auto margin = [&](int axis) { return Uniform(-(size[axis] - 1) / 2, 2); };
    const auto list = [&](const std::vector<int64_t>& values) {
      return graph.Constant(Ints(values));
    };
    std::vector<double> means(shape[3]);
    for (double& mean : means) mean = static_cast<double>(Uniform(0, 200));
    floats =
        graph.Add("Pad", {floats, list({0, margin(0), margin(1), 0, 0, margin(0), margin(1), 0})});
    floats = graph.Add("Slice", {floats, list({-1}), list({INT64_MIN}), list({3}), list({-1})});
    floats =
        graph.Add("Sub", {floats, graph.Constant(TensorOf({DataType::kFp32, {shape[3]}}, means))});
    return graph.Add("Transpose", {floats}, {{"perm", Ints({0, 3, 1, 2})}});
  }

  GraphResult Compute(const std::string& output, const PlanOptions& options = {}) {
    return Run(output, {TensorOf({DataType::kUint8, shape}, levels)}, options);
  }

  Shape shape;
  std::vector<int64_t> size;
  std::vector<double> levels;
  std::string image;
};

TEST_P(ResampleTest, EqualsPlainLoops) {
  for (int round = 0; round < 24; ++round) {
    StartRandomImage(round);
    const std::vector<double> narrow = ResizePlainly(levels, shape[2], shape[3], size[1]);
    ASSERT_EQ(Compute(Resize(image, "linear")).values,
              ResizePlainly(narrow, shape[1], size[1] * shape[3], size[0]))
        << FormatShape(shape) << " to " << FormatShape(size);
  }
}

TEST_P(ResampleTest, TheHeightGoesFirstWherePillow13HasItSo) {
  for (int round = 0; round < 24; ++round) {
    StartRandomImage(round);
    shape[1] = std::max(shape[1], size[0] + 1 + 2 * std::max<int64_t>(shape[2] - size[1], 0));
    FillImage();
    const std::vector<double> low = ResizePlainly(levels, shape[1], shape[2] * shape[3], size[0]);
    const std::string resized = Resize(image, "linear");
    PlanOptions options;
    options.images.resizes_as_pillow_13 = true;
    ASSERT_EQ(Compute(resized, options).values, ResizePlainly(low, shape[2], shape[3], size[1]))
        << FormatShape(shape) << " to " << FormatShape(size);
    const std::string output = Finish(Cast(resized));
    const GraphResult fused = Compute(output, options);
    options.fuse = false;
    ASSERT_EQ(fused.values, Compute(output, options).values) << FormatShape(shape);
  }
}

TEST_P(ResampleTest, FusingChangesNoLevel) {
  for (int round = 0; round < 24; ++round) {
    StartRandomImage(round);
    const std::string output = Finish(Cast(Resize(image, "cubic")));
    const GraphResult fused = Compute(output);
    ASSERT_THAT(fused.kinds, ElementsAre("window"));
    ASSERT_EQ(fused.values, Compute(output, {.fuse = false}).values) << FormatShape(shape);
  }
}

TEST_P(ResampleTest, FloatsAreCloseToTheSeparateStepsAndAlikeEverywhere) {
  for (int round = 0; round < 24; ++round) {
    StartRandomImage(round);
    const std::string output = Finish(Resize(Cast(image), round % 2 == 0 ? "linear" : "cubic"));
    const GraphResult fused = Compute(output);
    ASSERT_THAT(fused.values, Pointwise(DoubleNear(1e-3), Compute(output, {.fuse = false}).values));
    ASSERT_EQ(fused.values,
              RunAsPlanned(output, {TensorOf({DataType::kUint8, shape}, levels)}, {}).values);
  }
}

FENC_TEST_ON(ResampleTest, AllTargets());

}  // namespace
}  // namespace fenc
