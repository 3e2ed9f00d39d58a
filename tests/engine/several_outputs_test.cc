// An operation with two outputs, through the passes, the binder and the executor.

#include <vector>

#include <gmock/gmock.h>

#include "engine/ops/primitives.h"
#include "engine/plan/node_parser.h"
#include "engine/runtime/executor.h"
#include "tests/support/graph_builder.h"
#include "tests/support/target_test.h"

namespace fenc {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Numbers = std::vector<int64_t>;

// Cuts each row of a matrix in two, before column `at`.
class CutRows final : public Operation {
 public:
  explicit CutRows(int64_t at) : at_(at) {}

  absl::StatusOr<Types> Infer(const Operands& inputs) const override {
    const Shape& shape = inputs[0].shape;
    return Types{{DataType::kInt64, {shape[0], at_}},
                 {DataType::kInt64, {shape[0], shape[1] - at_}}};
  }

  bool KeepsRows(const Operands& /*inputs*/) const override { return true; }

  Lowering Lower(const Operands& inputs, const Types& outputs) const override {
    Lowering steps;
    for (const int output : {0, 1}) {
      const Shape& shape = outputs[output].shape;
      if (Product(shape) == 0) {
        steps.push_back({.output = output});  // It must not run.
        continue;
      }
      const std::vector<MapAxis> axes = {{shape[0], inputs[0].shape[1]}, {shape[1], 1}};
      MapStep step = MapStep::Of(sizeof(int64_t), axes);
      step.offset = output * at_;
      steps.push_back({.step = step, .output = output});
    }
    return steps;
  }

 private:
  int64_t at_;
};

class SeveralOutputsTest : public TargetTest {
 protected:
  SeveralOutputsTest() {
    plan.inputs.push_back({"x", plan.AddValue({DataType::kInt64, {kFreeDim, 3}})});
  }

  Values Cut(ValueId input, int64_t at) {
    static constexpr OperatorInfo kCut{
        .op_type = "Cut",
        .parse = [](ParseContext& context) -> absl::StatusOr<OperationPtr> {
          return std::make_shared<CutRows>(*context.attributes.Int("at"));
        },
        .max_outputs = 2};
    const Node node{.name = "cut", .outputs = {"left", "right"}, .attributes = {{"at", at}}};
    return NodeParser(node, kCut, state).Parse({input}).value();
  }

  // Runs the rows {1, 2, 3} and {4, 5, 6}.
  std::vector<Numbers> Run(const Values& wanted, int64_t max_bytes = INT64_MAX) {
    Signature signature{{{2, 3}}};
    for (const ValueId id : wanted) {
      signature.outputs.push_back(static_cast<int>(plan.outputs.size()));
      plan.outputs.push_back({"y", id});
    }
    EXPECT_EQ(UseChannelsLast(plan), absl::OkStatus());
    Prune(parsed);
    EXPECT_EQ(MarkParameters(plan), absl::OkStatus());
    EXPECT_EQ(WhyNotRowWise(plan), std::nullopt);
    EXPECT_EQ(NameFeatures(plan, {}), absl::OkStatus());
    FuseImages(plan);
    FuseColumns(plan);
    Place(plan, GetParam().device, nullptr);
    EXPECT_EQ(Verify(plan), absl::OkStatus());

    const auto program = Program::Create({plan}, backends).value();
    const auto binding = program->Bind(signature, max_bytes);
    if (!binding.ok()) return {};
    std::vector<Numbers> outputs(wanted.size());
    std::vector<void*> targets(wanted.size());
    for (size_t i = 0; i < wanted.size(); ++i) {
      outputs[i].resize(Product((*binding)->outputs[i].shape));
      targets[i] = outputs[i].data();
    }
    const Numbers rows = {1, 2, 3, 4, 5, 6};
    const void* sources[] = {rows.data()};
    const Job job{program.get(), binding->get(), sources, targets};
    EXPECT_EQ(Executor::Create(backends).value()->Run(job).status, absl::OkStatus());
    return outputs;
  }

  const TableOptions options;
  const PlanBody no_bodies;
  ParseState state{options, no_bodies};
  ParsedGraph& parsed = state.graph;
  Plan& plan = parsed.plan;
  const ValueId x = 0;
};

TEST_P(SeveralOutputsTest, GivesEach) {
  EXPECT_THAT(Run(Cut(x, 1)), ElementsAre(Numbers{1, 4}, Numbers{2, 3, 5, 6}));
}

TEST_P(SeveralOutputsTest, RunsForALaterOneAlone) {
  EXPECT_THAT(Run({Cut(Cut(x, 1)[1], 1)[1]}), ElementsAre(Numbers{3, 6}));
}

TEST_P(SeveralOutputsTest, RunsIfTheFirstIsEmpty) {
  EXPECT_THAT(Run(Cut(x, 0)), ElementsAre(IsEmpty(), Numbers{1, 2, 3, 4, 5, 6}));
}

TEST_P(SeveralOutputsTest, CountsAllAgainstTheLimit) {
  EXPECT_THAT(Run(Cut(x, 1), 6 * sizeof(int64_t) - 1), IsEmpty());
}

TEST_P(SeveralOutputsTest, FoldsEachOfAConstant) {
  Literal row = Ints({7, 8, 9});
  row.type.shape = {1, 3};
  const Values parts = Cut(plan.AddConstant(row), 2);
  EXPECT_THAT(plan.nodes, IsEmpty());
  EXPECT_THAT(plan.OperandOf(parts[0]).Integers(), ElementsAre(7, 8));
  EXPECT_THAT(plan.OperandOf(parts[1]).Integers(), ElementsAre(9));
}

FENC_TEST_ON(SeveralOutputsTest, EachDevice());

}  // namespace
}  // namespace fenc
