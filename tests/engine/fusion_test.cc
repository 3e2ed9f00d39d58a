#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>
#include <vector>

#include "tests/support/graph_test.h"

namespace fenc {
namespace {

constexpr DataType kTypes[] = {DataType::kFp32, DataType::kFp64, DataType::kInt64,
                               DataType::kInt32};

struct Matrix {
  std::string name;
  DataType type;
  int64_t width;
};

class FusionTest : public GraphTest {
 protected:
  Literal RandomTensor(DataType type, const Shape& shape) {
    std::vector<double> values(Product(shape));
    for (double& value : values)
      value = Uniform(0, 20) == 0 ? NAN : static_cast<double>(Uniform(-8, 8)) / 2;
    return TensorOf({type, shape}, values);
  }

  Matrix Cast(const Matrix& from, DataType to) {
    int64_t code = 1;
    while (DataTypeOfOnnxCode(code).value() != to) ++code;
    return {graph.Add("Cast", {from.name}, {{"to", code}}), to, from.width};
  }

  Matrix Join(const Matrix& a, const Matrix& b) {
    return {graph.Add("Concat", {a.name, Cast(b, a.type).name}, {{"axis", int64_t{-1}}}), a.type,
            a.width + b.width};
  }

  // Adds a random operator on top of `x`.
  Matrix Grow(const Matrix& x, const Matrix& other) {
    const std::string constant =
        graph.Constant(RandomTensor(x.type, {Uniform(0, 1) == 0 ? 1 : x.width}));
    const auto same_shape = [&](const std::string& name) { return Matrix{name, x.type, x.width}; };
    switch (Uniform(0, 8)) {
      case 0: {
        std::vector<int64_t> picks(Uniform(1, 4));
        for (int64_t& pick : picks) pick = Uniform(-x.width, x.width - 1);
        return {graph.Add("Gather", {x.name, graph.Constant(Ints(picks))}, {{"axis", int64_t{1}}}),
                x.type, std::ssize(picks)};
      }
      case 1:
        return Cast(Cast(x, Uniform(0, 2) == 0 ? DataType::kUint8 : x.type), kTypes[Uniform(0, 3)]);
      case 2:
        return same_shape(
            graph.Add(std::array{"Add", "Sub", "Mul", "Div", "Min", "Max"}[Uniform(0, 5)],
                      {x.name, constant}));
      case 3:
        return same_shape(graph.Add(
            "Where", {graph.Add("Less", {x.name, constant}), graph.Add("Neg", {x.name}), x.name}));
      case 4: {
        const DataType to = kTypes[Uniform(0, 3)];
        return {graph.Add("LabelEncoder", {x.name},
                          {{"keys_tensor", RandomTensor(x.type, {9})},
                           {"values_tensor", RandomTensor(to, {9})}}),
                to, x.width};
      }
      case 5:
        if (x.width < 2) return x;
        return {graph.Add("ArgMax", {x.name},
                          {{"axis", int64_t{1}}, {"select_last_index", Uniform(0, 1)}}),
                DataType::kInt64, 1};
      case 6: {
        if (x.width > 8) return x;
        const std::string hot =
            graph.Add("OneHotEncoder", {x.name}, {{"cats_int64s", Ints({0, 2, -1})}});
        return {graph.Add("Flatten", {hot}), DataType::kFp32, 3 * x.width};
      }
      case 7:
        return {graph.Add("Slice", {x.name},
                          {{"starts", Ints({x.width / 2})},
                           {"ends", Ints({INT64_MAX})},
                           {"axes", Ints({1})}}),
                x.type, x.width - x.width / 2};
      default:
        return Join(x, other);
    }
  }

  std::string TwoColumnsOfKeys() {
    const Matrix first{graph.Input({DataType::kInt64, {kFreeDim, 1}}), DataType::kInt64, 1};
    const Matrix both =
        Join(first, {graph.Input({DataType::kInt64, {kFreeDim, 1}}), DataType::kInt64, 1});
    return graph.Add("LabelEncoder", {both.name},
                     {{"keys_int64s", Ints({1})}, {"values_int64s", Ints({5})}});
  }

  static Literal Column(const std::vector<int64_t>& values) {
    return {{DataType::kInt64, {std::ssize(values), 1}}, BufferOf(values)};
  }
};

TEST_P(FusionTest, RandomGraphsGiveTheSameFusedAndUnfused) {
  int single_steps = 0;
  constexpr int kRounds = 120;
  for (int round = 0; round < kRounds; ++round) {
    SCOPED_TRACE(round);
    graph = {};
    const int64_t rows = std::array{1, 31, 64, 129, 300}[round % 5];
    std::vector<Matrix> made;
    std::vector<Literal> data;
    for (int64_t inputs = Uniform(1, 3); inputs > 0; --inputs) {
      const DataType type = kTypes[Uniform(0, 3)];
      const int64_t width = Uniform(0, 19) == 0 ? 90 : Uniform(1, 5);
      made.push_back({graph.Input({type, {kFreeDim, width}}), type, width});
      data.push_back(RandomTensor(type, {rows, width}));
    }
    const auto any = [&] { return made[Uniform(0, std::ssize(made) - 1)]; };
    for (int step = 0; step < 8; ++step) {
      const Matrix base = Uniform(0, 2) == 0 ? any() : made.back();
      made.push_back(Grow(base, any()));
    }
    const std::string output = graph.Add("Abs", {Join(made.back(), any()).name});
    const auto index = round % 2 == 0 ? IndexKind::kSorted : IndexKind::kHash;
    const GraphResult fused = Run(output, data, {.index = index});
    const GraphResult unfused = Run(output, data, {.index = index, .fuse = false});
    ASSERT_EQ(fused.outcome.status, absl::OkStatus());
    ASSERT_EQ(fused.values, unfused.values);
    ASSERT_EQ(std::ranges::count(unfused.kinds, "columns"), 0);
    single_steps += fused.kinds == std::vector<std::string>{"columns"} ? 1 : 0;
  }
  EXPECT_GT(single_steps, kRounds * 9 / 10);
}

TEST_P(FusionTest, PlainColumnsGiveTheSameFusedAndUnfused) {
  for (int round = 0; round < 96; ++round) {
    SCOPED_TRACE(round);
    graph = {};
    const int64_t rows = std::array{1, 7, 8, 1100}[round % 4];
    const bool makes_floats = Uniform(0, 3) > 0;
    const DataType joined_type = kTypes[Uniform(0, 3)];
    std::vector<std::string> parts;
    std::vector<Literal> data;
    for (int input = 0; input < 4; ++input) {
      Matrix x{"", kTypes[Uniform(0, 3)], Uniform(1, 3)};
      x.name = graph.Input({x.type, {kFreeDim, x.width}});
      data.push_back(RandomTensor(x.type, {rows, x.width}));
      if (!makes_floats || Uniform(0, 1) == 0) {
        const DataType to = makes_floats ? kTypes[Uniform(0, 3)] : joined_type;
        x.name = graph.Add(
            "LabelEncoder", {x.name},
            {{"keys_tensor", RandomTensor(x.type, {9})}, {"values_tensor", RandomTensor(to, {9})}});
        x.type = to;
      }
      if (makes_floats) x = Cast(x, DataType::kFp32);
      for (const std::string stage : {"Where", "Sub", "Mul", "Sub"}) {
        if (!makes_floats || Uniform(0, 1) == 0) continue;
        const std::string constant = graph.Constant(RandomTensor(x.type, {x.width}));
        x.name = stage == "Where"
                     ? graph.Add(stage, {graph.Add("IsNaN", {x.name}), constant, x.name})
                     : graph.Add(stage, {x.name, constant});
      }
      parts.push_back(x.name);
    }
    const std::string output = graph.Add("Concat", parts, {{"axis", int64_t{1}}});
    const auto index = round % 8 < 4 ? IndexKind::kSorted : IndexKind::kHash;
    const GraphResult fused = Run(output, data, {.index = index});
    const GraphResult unfused = Run(output, data, {.index = index, .fuse = false});
    ASSERT_EQ(fused.outcome.status, absl::OkStatus());
    ASSERT_EQ(fused.values, unfused.values);
    ASSERT_EQ(fused.outcome.unknown_keys, unfused.outcome.unknown_keys);
  }
}

TEST_P(FusionTest, IntegersOfAnySizeLandInTheirPlacesAmongManyColumns) {
  constexpr int64_t kRows = 1027;
  constexpr int64_t kWidth = 39;
  std::vector<double> values(kRows * kWidth);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i) - 500;
  values[700 * kWidth + 17] = 0x1p31;
  values[5 * kWidth + 38] = -0x1p40;
  const std::string floats =
      Cast({graph.Input({DataType::kInt64, {kFreeDim, kWidth}}), DataType::kInt64, kWidth},
           DataType::kFp32)
          .name;
  const std::string output =
      graph.Add("Mul", {floats, graph.Constant(TensorOf({DataType::kFp32, {}}, {2}))});
  const GraphResult result =
      Run(output, {TensorOf({DataType::kInt64, {kRows, kWidth}}, values)}, {});
  EXPECT_EQ(result.kinds, std::vector<std::string>{"columns"});
  for (double& value : values) value *= 2;
  EXPECT_EQ(result.values, values);
}

TEST_P(FusionTest, AOneHotUnderArithmeticGivesTheSameFusedAndUnfused) {
  for (const int64_t width : {1, 2, 3, 4, 5, 6, 11, 300}) {
    graph = {};
    std::vector<int64_t> categories(width);
    std::iota(categories.begin(), categories.end(), 10);
    std::vector<double> keys(150);
    for (double& key : keys) key = static_cast<double>(Uniform(8, width + 11));
    std::string x = graph.Add("OneHotEncoder", {graph.Input({DataType::kInt64, {kFreeDim}})},
                              {{"cats_int64s", Ints(categories)}});
    x = graph.Add("Sub", {x, graph.Constant(RandomTensor(DataType::kFp32, {width}))});
    x = graph.Add("Div", {graph.Constant(RandomTensor(DataType::kFp32, {width})), x});
    const Literal data = TensorOf({DataType::kInt64, {150}}, keys);
    const GraphResult fused = Run(x, {data}, {});
    ASSERT_EQ(fused.kinds, std::vector<std::string>{"columns"});
    ASSERT_EQ(fused.values, Run(x, {data}, {.fuse = false}).values) << width;
  }
}

TEST_P(FusionTest, UnknownKeysAreCountedAndNamedAsWithoutFusion) {
  const std::string output = TwoColumnsOfKeys();
  std::vector<int64_t> second(200, 1);
  second[150] = 77;
  second[199] = 78;
  const std::vector<Literal> data = {Column(std::vector<int64_t>(200, 1)), Column(second)};
  for (const bool fuse : {true, false}) {
    const Outcome outcome =
        Run(output, data, {.tables = {.unknown_fails = true}, .fuse = fuse}).outcome;
    EXPECT_EQ(outcome.unknown_keys, std::vector<int64_t>{2});
    EXPECT_NE(outcome.status.message().find("the key 77 at position 301"), std::string::npos)
        << outcome.status;
  }
}

TEST_P(FusionTest, AnUnknownKeyInADroppedColumnStillFails) {
  const std::string output =
      graph.Add("Gather", {TwoColumnsOfKeys(), graph.Constant(Ints({0}))}, {{"axis", int64_t{1}}});
  const std::vector<Literal> data = {Column({1}), Column({99})};
  EXPECT_EQ(Run(output, data, {}).values, std::vector<double>{5});
  EXPECT_EQ(Run(output, data, {.tables = {.unknown_fails = true}}).outcome.status.code(),
            absl::StatusCode::kInvalidArgument);
}

TEST_P(FusionTest, ASliceOfAllRowsFuses) {
  const std::string output = graph.Add("Slice", {TwoColumnsOfKeys()},
                                       {{"starts", Ints({0, 1})}, {"ends", Ints({INT64_MAX, 2})}});
  const GraphResult result = Run(output, {Column({1, 2}), Column({2, 1})}, {});
  EXPECT_EQ(result.kinds, std::vector<std::string>{"columns"});
  EXPECT_EQ(result.values, (std::vector<double>{-1, 5}));
}

TEST_P(FusionTest, AReshapeToARequestsSizesKeepsItsRank) {
  const std::string keys = TwoColumnsOfKeys();
  const std::string same = graph.Add("Reshape", {keys, graph.Add("Shape", {keys})});
  const std::string output = graph.Add("ArrayFeatureExtractor", {same, graph.Constant(Ints({1}))});
  EXPECT_EQ(Run(output, {Column({1, 2}), Column({2, 1})}, {}).values, (std::vector<double>{-1, 5}));
}

TEST_P(FusionTest, AScalerDoesNotWidenItsInput) {
  const std::string output =
      graph.Add("Scaler", {graph.Input({DataType::kInt64, {kFreeDim, kFreeDim}})},
                {{"offset", RandomTensor(DataType::kFp32, {3})}});
  EXPECT_NE(Run(output, {Column({1, 2})}, {})
                .outcome.status.message()
                .find("values for 3 features, but its input has 1"),
            std::string::npos);
}

TEST_P(FusionTest, ProgramsTooLongForSharedMemory) {
  const std::string input = graph.Input({DataType::kFp64, {kFreeDim, 700}});
  const std::string output = graph.Add("Abs", {graph.Add("Neg", {input})});
  const std::vector<Literal> data = {RandomTensor(DataType::kFp64, {70, 700})};
  EXPECT_EQ(Run(output, data, {}).values, Run(output, data, {.fuse = false}).values);
}

TEST_P(FusionTest, MoreTilesThanTheGpuRunsAtOnce) {
  const std::string output = TwoColumnsOfKeys();
  const std::vector<Literal> data = {RandomTensor(DataType::kInt64, {70'001, 1}),
                                     RandomTensor(DataType::kInt64, {70'001, 1})};
  const GraphResult fused = Run(output, data, {});
  const GraphResult unfused = Run(output, data, {.fuse = false});
  EXPECT_TRUE(fused.values == unfused.values);
  EXPECT_EQ(fused.outcome.unknown_keys, unfused.outcome.unknown_keys);
}

TEST_P(FusionTest, JoinedInputsMustHaveTheSameRows) {
  EXPECT_EQ(Run(TwoColumnsOfKeys(), {Column({1, 1}), Column({1})}, {}).outcome.status.code(),
            absl::StatusCode::kInvalidArgument);
}

TEST_P(FusionTest, OneRowStillBroadcastsOverMany) {
  const std::string many = graph.Input({DataType::kInt64, {kFreeDim, 1}});
  const std::string one = graph.Input({DataType::kInt64, {kFreeDim, 1}});
  const std::string output = graph.Add("Neg", {graph.Add("Add", {graph.Add("Neg", {many}), one})});
  EXPECT_EQ(Run(output, {Column({1, 2}), Column({10})}, {}).values, (std::vector<double>{-9, -8}));
}

FENC_TEST_ON(FusionTest, AllTargets());

}  // namespace
}  // namespace fenc
