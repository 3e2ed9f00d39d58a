#include "engine/runtime/executor.h"

#include <thread>
#include <vector>

#include <gmock/gmock.h>

#include "tests/support/graph_builder.h"
#include "tests/support/target_test.h"

namespace fenc {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Keys = std::vector<int64_t>;

struct Reply {
  Outcome outcome;
  std::vector<Keys> outputs;
};

// Plans are always made for the GPU. Where the target is the CPU, a second CPU back end stands in
// for it, so that the copies between devices are tested on any machine.
class ExecutorTest : public TargetTest {
 protected:
  void SetUp() override {
    TargetTest::SetUp();
    if (backends.cuda == nullptr) backends.cuda = MakeCpuBackend();
  }

  // Maps 1 to 2, 2 to 3 and 3 to 4.
  std::string Increment(const std::string& from) {
    return graph.Add("LabelEncoder", {from},
                     {{"keys_int64s", Ints({1, 2, 3})}, {"values_int64s", Ints({2, 3, 4})}});
  }

  PlannedModel PlanFor(const std::vector<std::string>& outputs, bool strict = false) {
    return graph
        .Plan(outputs,
              {.device = Device::kCuda, .tables = {.unknown_fails = strict}, .fuse = false})
        .value();
  }

  std::unique_ptr<Program> Load(PlannedModel planned) {
    return Program::Create(std::move(planned), backends).value();
  }

  static Reply Run(Executor& executor, const Program& program, const Keys& keys,
                   const std::vector<int>& wanted = {0}) {
    const auto binding = program.Bind({{{std::ssize(keys)}}, wanted}).value();
    Reply reply{.outputs = std::vector(wanted.size(), Keys(keys.size(), 99))};
    std::vector<void*> outputs;
    outputs.reserve(wanted.size());
    for (Keys& output : reply.outputs) outputs.push_back(output.data());
    const void* inputs[] = {keys.data()};
    reply.outcome = executor.Run({&program, binding.get(), inputs, outputs});
    return reply;
  }

  Reply Run(const Program& program, const Keys& keys, const std::vector<int>& wanted = {0}) {
    return Run(*Executor::Create(backends).value(), program, keys, wanted);
  }

  GraphBuilder graph;
  std::string input = graph.Input({DataType::kInt64, {kFreeDim}});
};

TEST_P(ExecutorTest, ConstantsStayOnTheGpu) {
  const auto program = Load(PlanFor({graph.Add("Add", {input, graph.Constant(Ints({5, 6}))})}));
  const auto binding = program->Bind({{{2}}, {0}, {Memory::kGpu}}).value();
  ASSERT_EQ(binding->actions.size(), 1);
  EXPECT_TRUE(std::holds_alternative<Launch>(binding->actions[0]));
  EXPECT_THAT(Run(*program, {1, 2}).outputs, ElementsAre(Keys{6, 8}));
}

TEST_P(ExecutorTest, OutputsMayBeInputsViewsOrEachOthersSources) {
  const std::string once = Increment(input);
  const auto program = Load(PlanFor({input, once, graph.Add("Identity", {once}), Increment(once)}));
  const Reply all = Run(*program, {1, 3, 8}, {0, 1, 2, 3});
  EXPECT_THAT(all.outputs,
              ElementsAre(Keys{1, 3, 8}, Keys{2, 4, -1}, Keys{2, 4, -1}, Keys{3, -1, -1}));
  EXPECT_THAT(all.outcome.unknown_keys, ElementsAre(1, 2));
  EXPECT_THAT(Run(*program, {2}, {3, 1}).outputs, ElementsAre(Keys{4}, Keys{3}));
  EXPECT_THAT(Run(*program, {}, {0, 3}).outputs, ElementsAre(Keys{}, Keys{}));
}

TEST_P(ExecutorTest, DataCrossesBetweenDevicesInMidPlan) {
  PlannedModel planned = PlanFor({Increment(Increment(Increment(input)))});
  planned.plan.nodes[1].device = planned.plan.tables[1].device = Device::kCpu;
  const Reply reply = Run(*Load(std::move(planned)), {1, 2, 3});
  EXPECT_THAT(reply.outputs, ElementsAre(Keys{4, -1, -1}));
  EXPECT_THAT(reply.outcome.unknown_keys, ElementsAre(0, 1, 2));
}

TEST_P(ExecutorTest, AStrictFailureNamesTheKeyAndLeavesTheExecutorFit) {
  const auto program = Load(PlanFor({Increment(Increment(input))}, true));
  const auto executor = Executor::Create(backends).value();
  const absl::Status status = Run(*executor, *program, {1, 2, 3, 3}).outcome.status;
  EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument);
  EXPECT_THAT(std::string(status.message()),
              HasSubstr("\"LabelEncoder1\" (LabelEncoder): the key 4 at position 2"));
  const Reply next = Run(*executor, *program, {1});
  EXPECT_EQ(next.outcome.status, absl::OkStatus());
  EXPECT_THAT(next.outputs, ElementsAre(Keys{3}));
}

TEST_P(ExecutorTest, ThreadsShareOneProgramWithRequestsLargerThanThePinnedRing) {
  const auto program = Load(PlanFor({Increment(input)}));
  std::vector<std::jthread> threads;
  for (const int64_t size : {1, 262'144, 262'145, 1'300'001}) {
    threads.emplace_back([&, size] {
      const auto executor = Executor::Create(backends).value();
      for (int round = 0; round < 3; ++round) {
        Keys keys(size);
        Keys expected(size);
        for (int64_t i = 0; i < size; ++i) {
          keys[i] = (i * i / 1001 + round) % 3 + 1;
          expected[i] = keys[i] + 1;
        }
        EXPECT_TRUE(Run(*executor, *program, keys).outputs[0] == expected) << size;
      }
    });
  }
}

TEST_P(ExecutorTest, ARequestPastThePoolIsRefusedBeforeAnyDataIsRead) {
  const auto program = Load(PlanFor({Increment(input)}));
  const auto binding = program->Bind({{{int64_t{1} << 32}}, {0}}).value();
  EXPECT_EQ(Executor::Create(backends).value()->Run({program.get(), binding.get()}).status.code(),
            absl::StatusCode::kResourceExhausted);
}

TEST_P(ExecutorTest, BindingsAreCachedUpToALimit) {
  const auto program = Load(PlanFor({Increment(input)}));
  const std::weak_ptr<const Binding> first = program->Bind({{{1}}, {0}}).value();
  EXPECT_EQ(program->Bind({{{1}}, {0}}).value(), first.lock());
  for (int64_t size = 2; size < 1000; ++size) ASSERT_TRUE(program->Bind({{{size}}, {0}}).ok());
  EXPECT_TRUE(first.expired());
}

TEST_P(ExecutorTest, ABindingInUseSurvivesAStreamOfOthers) {
  const auto program = Load(PlanFor({Increment(input)}));
  const std::weak_ptr<const Binding> popular = program->Bind({{{1}}, {0}}).value();
  for (int64_t size = 2; size < 1000; ++size) {
    ASSERT_TRUE(program->Bind({{{size}}, {0}}).ok());
    ASSERT_FALSE(popular.expired());
    ASSERT_TRUE(program->Bind({{{1}}, {0}}).ok());
  }
}

TEST_P(ExecutorTest, ALongChainNeedsRoomForOnlyItsLiveTensors) {
  // The first sum is read again at the very end.
  const std::string first = graph.Add("Add", {input, input});
  std::string last = first;
  for (int i = 0; i < 20; ++i) last = graph.Add("Add", {last, input});
  const auto program = Load(PlanFor({graph.Add("Add", {last, first})}));
  const Keys keys(1 << 14, 3);
  const int64_t bytes = std::ssize(keys) * 8;
  EXPECT_LT(program->Bind({{{std::ssize(keys)}}, {0}}).value()->scratch_bytes.cuda, 5 * bytes);
  EXPECT_TRUE(Run(*program, keys).outputs[0] == Keys(keys.size(), int64_t{3} * 24));
}

TEST_P(ExecutorTest, AFailedStepsKeysAreNotOverwrittenByLaterSteps) {
  std::string last = Increment(graph.Add("Add", {input, input}));
  for (int i = 0; i < 6; ++i) last = graph.Add("Add", {last, last});
  const absl::Status status = Run(*Load(PlanFor({last}, /*strict=*/true)), {1, 21}).outcome.status;
  EXPECT_NE(status.message().find("the key 42 at position 1 "), std::string::npos) << status;
}

FENC_TEST_ON(ExecutorTest, EachDevice());

}  // namespace
}  // namespace fenc
