#include "server/batching/scheduler.h"

#include <atomic>
#include <latch>
#include <random>

#include <gmock/gmock.h>

#include "tests/server/batching_fixture.h"
#include "tests/support/fake_backend.h"
#include "tests/support/target_test.h"

namespace fenc {
namespace {

using absl::StatusCode;
using testing::ElementsAre;
using testing::HasSubstr;

// A model, and how long its requests wait for company.
struct Served {
  Model model;
  Clock::duration max_queue_delay{};
};

std::future<Answer> Send(Scheduler& scheduler, const Served& served, const Keys& keys,
                         absl::Status wanted = {}) {
  auto request = std::make_unique<KeysRequest>(served.model, keys);
  request->wanted = std::move(wanted);
  std::future<Answer> answer = request->answer();
  scheduler.Submit(std::move(request), served.max_queue_delay);
  return answer;
}

// The first request keeps the GPU's one worker until the test lets it go.
class BusyGpuTest : public testing::Test {
 protected:
  void SetUp() override {
    first = Send(*scheduler, served, {0});
    started.wait();
  }

  absl::Status BeforeStep() {
    if (steps++ == 0) started.count_down();
    gate.wait();
    return absl::OkStatus();
  }

  std::latch started{1};
  std::latch gate{1};
  std::atomic<int> steps = 0;
  const Backends backends{
      MakeCpuBackend(),
      MakeFakeBackend({.has_pinned_memory = true,
                       .before_step = [this](const Step&) { return BeforeStep(); }})};
  const Served served{TableModel(1000, backends, {.device = Device::kCuda})};
  std::unique_ptr<Scheduler> scheduler =
      Scheduler::Create(backends, {.limits = {.requests = 8}}).value();
  std::future<Answer> first;
};

TEST_F(BusyGpuTest, WhatArrivedMeanwhileRunsAsOneAndTheUnwantedNotAtAll) {
  auto two = Send(*scheduler, served, {1, 2});
  auto dropped = Send(*scheduler, served, {500}, absl::CancelledError());
  auto none = Send(*scheduler, served, {});
  auto one = Send(*scheduler, served, {3});
  gate.count_down();
  const Answer leader = two.get();
  const Answer follower = one.get();
  EXPECT_THAT(leader.values, ElementsAre(1001, 1002));
  EXPECT_THAT(follower.values, ElementsAre(1003));
  EXPECT_EQ(none.get().completion.outcome.status, absl::OkStatus());
  EXPECT_EQ(dropped.get().completion.outcome.status.code(), StatusCode::kCancelled);
  EXPECT_EQ(leader.completion.batch_rows, 3);
  EXPECT_EQ(follower.completion.batch_rows, std::nullopt);
  EXPECT_EQ(steps, 2);
}

TEST_F(BusyGpuTest, OneBadRequestFailsAloneAndIsToldItsOwnPosition) {
  auto before = Send(*scheduler, served, {1, 2});
  auto bad = Send(*scheduler, served, {3, 500});
  auto after = Send(*scheduler, served, {4});
  gate.count_down();
  EXPECT_THAT(before.get().values, ElementsAre(1001, 1002));
  EXPECT_THAT(after.get().values, ElementsAre(1004));
  const Outcome outcome = bad.get().completion.outcome;
  EXPECT_THAT(std::string(outcome.status.message()), HasSubstr("the key 500 at position 1 "));
  EXPECT_THAT(outcome.unknown_keys, ElementsAre(1));
}

TEST_F(BusyGpuTest, AFullQueueRefusesAtOnceAndStoppingFinishesTheRest) {
  std::vector<std::future<Answer>> accepted(4);
  for (auto& answer : accepted) answer = Send(*scheduler, served, {7});
  EXPECT_EQ(Send(*scheduler, served, {7}).get().completion.outcome.status.code(),
            StatusCode::kUnavailable);
  gate.count_down();
  scheduler.reset();
  for (auto& answer : accepted) EXPECT_THAT(answer.get().values, ElementsAre(1007));
}

// Where the target is the CPU, a second one stands in for the GPU.
class SchedulerTest : public TargetTest {
 protected:
  void SetUp() override {
    TargetTest::SetUp();
    if (IsSkipped() || HasFailure()) return;
    backends.cpu = MakeCpuBackend(3);
    if (backends.cuda == nullptr) backends.cuda = MakeFakeBackend({.has_pinned_memory = true});
    Route(std::nullopt);
    scheduler = Scheduler::Create(backends, {.workers = {2, 2}}).value();
  }

  void Route(std::optional<int64_t> gpu_min_bytes) {
    earlier.push_back(std::move(routed));
    routed = {
        TableModel(1000, backends, {.device = Device::kCuda, .also_on_cpu = true}, gpu_min_bytes)};
  }

  std::optional<Served> routed;
  std::vector<std::optional<Served>>
      earlier;  // A worker may still be letting go of their requests.
  std::unique_ptr<Scheduler> scheduler;
};

TEST_P(SchedulerTest, ASmallRequestStaysOnItsThreadAndALargeOneGoesToTheGpu) {
  const Answer small = Send(*scheduler, *routed, {5}).get();
  EXPECT_FALSE(small.used_gpu);
  EXPECT_EQ(small.thread, std::this_thread::get_id());
  const Answer large = Send(*scheduler, *routed, Keys(200'000, 5)).get();
  EXPECT_TRUE(large.used_gpu);
  EXPECT_EQ(large.values, Keys(200'000, 1005));
}

TEST_P(SchedulerTest, TheSettingReplacesTheCostModel) {
  Route(16);
  EXPECT_FALSE(Send(*scheduler, *routed, {5}).get().used_gpu);
  EXPECT_TRUE(Send(*scheduler, *routed, {5, 6}).get().used_gpu);
  Route(1 << 30);
  const Answer large = Send(*scheduler, *routed, Keys(200'000, 5)).get();
  EXPECT_FALSE(large.used_gpu);
  EXPECT_NE(large.thread, std::this_thread::get_id());
}

TEST_P(SchedulerTest, ADelayedRequestWaitsForCompanyButNotPastTheEnd) {
  routed->max_queue_delay = std::chrono::hours(1);
  auto one = Send(*scheduler, *routed, {1});
  auto two = Send(*scheduler, *routed, {2, 3});
  scheduler.reset();
  EXPECT_EQ(one.get().completion.batch_rows, 3);
  EXPECT_THAT(two.get().values, ElementsAre(1002, 1003));
}

TEST_P(SchedulerTest, UnderConcurrentLoadEachRequestGetsWhatItWouldAlone) {
  const Served delayed{TableModel(2000, backends), std::chrono::microseconds(300)};
  const Served on_gpu{TableModel(3000, backends, {.device = Device::kCuda})};
  const Served* const models[] = {&*routed, &delayed, &on_gpu};
  std::atomic<int> merged = 0;
  const auto load = [&](int seed) {
    std::mt19937 dice(seed);
    std::vector<std::pair<std::future<Answer>, Keys>> sent;
    for (int i = 0; i < 300; ++i) {
      const int64_t model = static_cast<int64_t>(dice() % 3);
      Keys keys(dice() % 50 == 0 ? 90'000 : 1 + dice() % 40);
      for (int64_t& key : keys) key = static_cast<int64_t>(dice() % 100);
      Keys wanted = keys;
      for (int64_t& value : wanted) value += 1000 * (model + 1);
      if (dice() % 100 == 0) std::tie(keys.back(), wanted) = std::pair{-1, Keys{}};
      sent.emplace_back(Send(*scheduler, *models[model], keys), wanted);
    }
    for (auto& [future, wanted] : sent) {
      const Answer answer = future.get();
      EXPECT_TRUE(answer.values == wanted);
      merged += answer.completion.batch_rows ? 0 : 1;
    }
  };
  {
    std::vector<std::jthread> clients(4);
    for (int i = 0; i < 4; ++i) clients[i] = std::jthread(load, i);
  }
  scheduler.reset();
  EXPECT_GT(merged, 0);
}

FENC_TEST_ON(SchedulerTest, EachDevice());

}  // namespace
}  // namespace fenc
