#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "tests/support/graph_test.h"

namespace fenc {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// Such as "window NHWC".
std::vector<std::string> StepsOf(const absl::StatusOr<PlannedModel>& planned) {
  const Plan& plan = planned.value().plan;
  std::vector<std::string> steps;
  for (const PlanNode& node : plan.nodes) {
    if (!plan.IsStep(node)) continue;
    steps.push_back(std::string(node.operation->traits().kind) +
                    (node.channels_last ? " NHWC" : ""));
  }
  return steps;
}

class LayoutTest : public testing::Test {
 protected:
  std::string Permute(const std::string& input, const std::vector<int64_t>& order) {
    return graph.Add("Transpose", {input}, {{"perm", Ints(order)}});
  }
  std::string ToNchw(const std::string& input) { return Permute(input, {0, 3, 1, 2}); }
  std::string ToNhwc(const std::string& input) { return Permute(input, {0, 2, 3, 1}); }
  std::string Pool(const std::string& input) {
    return graph.Add("MaxPool", {input}, {{"kernel_shape", Ints({2, 2})}});
  }

  std::string Ones(const Shape& shape) {
    return graph.Constant(TensorOf({DataType::kFp32, shape}, std::vector(Product(shape), 1.0)));
  }

  GraphBuilder graph;
  std::string image = graph.Input({DataType::kFp32, {kFreeDim, kFreeDim, kFreeDim, 12}});
};

TEST_F(LayoutTest, EveryImageOperatorInTheRegistryLosesItsTransposes) {
  int checked = 0;
  for (const OperatorInfo* info : AllOperators()) {
    if (info->layout < Layout::kImage) continue;
    const std::string op_type = info->op_type;
    std::map<std::string, Attribute> attributes;
    std::vector<std::string> inputs = {ToNchw(image)};
    if (op_type.find("Space") != std::string::npos) attributes["blocksize"] = int64_t{2};
    if (op_type == "MaxPool" || op_type == "AveragePool") attributes["kernel_shape"] = Ints({2, 2});
    if (op_type == "LRN") attributes["size"] = int64_t{3};
    if (op_type == "BatchNormalization") inputs.resize(5, Ones({12}));
    if (op_type.starts_with("Conv")) inputs.push_back(Ones({12, 12, 3, 3}));
    if (op_type == "GridSample") inputs.push_back(Ones({1, 4, 5, 2}));
    if (op_type == "Pad") inputs.push_back(graph.Constant(Ints({0, 0, 1, 1, 0, 0, 1, 1})));
    if (op_type == "CenterCropPad") inputs.push_back(graph.Constant(Ints({1, 12, 4, 5})));
    if (op_type == "Resize")
      inputs.insert(inputs.end(), {"", "", graph.Constant(Ints({1, 12, 4, 5}))});
    const std::string output = ToNhwc(graph.Add(op_type, inputs, attributes));
    EXPECT_THAT(StepsOf(graph.Plan({output})), ElementsAre(testing::EndsWith(" NHWC"))) << op_type;
    ++checked;
  }
  EXPECT_EQ(checked, 15);
}

TEST_F(LayoutTest, AChainNeedsNoTransposeWhetherOrNotEachLinkHasItsOwn) {
  const std::string shared = ToNhwc(Pool(graph.Add("Identity", {Pool(ToNchw(image))})));
  const std::string separate = ToNhwc(Pool(ToNchw(ToNhwc(Pool(ToNchw(image))))));
  EXPECT_THAT(StepsOf(graph.Plan({shared})), ElementsAre("window NHWC", "window NHWC"));
  EXPECT_THAT(StepsOf(graph.Plan({separate})), ElementsAre("window NHWC", "window NHWC"));
}

TEST_F(LayoutTest, ThePoolWritesAnNchwOutputItself) {
  EXPECT_THAT(StepsOf(graph.Plan({Pool(ToNchw(image))})), ElementsAre("window NHWC"));
}

TEST_F(LayoutTest, TheTransposeAfterAGlobalPoolIsAView) {
  const std::string output = graph.Add("GlobalAveragePool", {ToNchw(image)});
  EXPECT_THAT(StepsOf(graph.Plan({output})), ElementsAre("reduce NHWC"));
}

TEST_F(LayoutTest, ATransposeWithAnotherReaderStays) {
  const std::string planes = ToNchw(image);
  EXPECT_THAT(StepsOf(graph.Plan({planes, ToNhwc(Pool(planes))})),
              ElementsAre("map", "window NHWC"));
}

TEST_F(LayoutTest, OtherPermutationsAreNotMistakenForChannelsLast) {
  EXPECT_THAT(StepsOf(graph.Plan({Pool(Permute(image, {0, 3, 2, 1}))})), ElementsAre("window"));
}

TEST_F(LayoutTest, TransposesSinkThroughSumsAndJoins) {
  const std::string pooled = Pool(ToNchw(image));
  const std::string sum = graph.Add("Add", {pooled, graph.Add("Sqrt", {pooled})});
  const std::string output = ToNhwc(graph.Add("Concat", {sum, pooled}, {{"axis", int64_t{1}}}));
  EXPECT_THAT(StepsOf(graph.Plan({output})),
              ElementsAre("window NHWC", "map NHWC", "map NHWC", "map NHWC"));
}

TEST_F(LayoutTest, ColumnFusionTakesTheTransposesThatThePassAdded) {
  const std::string row = Permute(graph.Input({DataType::kFp32, {1, 1, 40}}), {0, 2, 1});
  const std::string output = graph.Add("Abs", {graph.Add("Cast", {row}, {{"to", int64_t{11}}})});
  EXPECT_THAT(StepsOf(graph.Plan({output})), ElementsAre("columns"));
}

TEST_F(LayoutTest, AnNchwModelIsLeftAlone) {
  EXPECT_THAT(StepsOf(graph.Plan({Pool(image)})), ElementsAre("window"));
}

TEST_F(LayoutTest, ConstantsAreFoldedAndUnusedTablesDropped) {
  Literal matrix = Ints({1, 2, 3, 4, 5, 6});
  matrix.type.shape = {2, 3};
  const std::string output = Permute(graph.Constant(matrix), {1, 0});
  graph.Add("LabelEncoder", {output}, {{"keys_int64s", Ints({1})}, {"values_int64s", Ints({2})}});
  const auto planned = graph.Plan({output});
  EXPECT_THAT(StepsOf(planned), IsEmpty());
  EXPECT_THAT(planned->plan.tables, IsEmpty());
  const Value& value = planned->plan.values[planned->plan.outputs[0].value];
  const int64_t* folded = value.constant->data<int64_t>();
  EXPECT_THAT(std::vector(folded, folded + 6), ElementsAre(1, 4, 2, 5, 3, 6));
}

}  // namespace
}  // namespace fenc
