#include "server/batching/watchdog.h"

#include <atomic>
#include <cstdlib>
#include <latch>

#include <gmock/gmock.h>

#include "server/serving/health.h"
#include "tests/server/batching_fixture.h"
#include "tests/support/fake_backend.h"
#include "tests/support/target_test.h"

namespace fenc {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

bool FailsSoon(const Watchdog& watchdog) {
  for (int i = 0; i < 30'000 && watchdog.Check().ok(); ++i)
    std::this_thread::sleep_for(milliseconds(1));
  return !watchdog.Check().ok();
}

TEST(Watchdog, AStuckBatchFailsBothChecksUntilItEnds) {
  std::atomic<Watchdog::Time> now;
  Watchdog watchdog(seconds(60), [&] { return now.load(); });
  const Health health([&] { return watchdog.Check(); }, [] { return true; });
  std::latch started(1);
  std::latch gate(1);
  const Backends backends{MakeCpuBackend(), MakeFakeBackend({.before_step = [&](const Step&) {
                            started.count_down();
                            gate.wait();
                            return absl::OkStatus();
                          }})};
  const Model model = TableModel(0, backends, {.device = Device::kCuda});
  auto scheduler = Scheduler::Create(backends, {.gpu_watchdog = &watchdog}).value();
  now = now.load() + seconds(1000);
  EXPECT_TRUE(health.Ready()) << "idleness is no fault";

  scheduler->Submit(std::make_unique<KeysRequest>(model, Keys{1}), /*max_queue_delay=*/{});
  started.wait();
  now = now.load() + seconds(60);
  EXPECT_TRUE(health.Ready());
  now = now.load() + seconds(1);
  EXPECT_FALSE(health.Live());
  EXPECT_FALSE(health.Ready());
  gate.count_down();
  scheduler.reset();
  EXPECT_TRUE(health.Ready());
}

TEST(Watchdog, AFailedProbeStandsForEver) {
  std::atomic<int> probes = 0;
  const auto device = MakeFakeBackend({.on_wait = [&] {
    return ++probes == 3 ? absl::InternalError("ECC error") : absl::OkStatus();
  }});
  Watchdog watchdog(seconds(60));
  ASSERT_EQ(watchdog.StartProbing(*device, milliseconds(1)), absl::OkStatus());
  ASSERT_TRUE(FailsSoon(watchdog));
  std::this_thread::sleep_for(milliseconds(20));
  EXPECT_EQ(watchdog.Check().message(), "the GPU has failed: ECC error");
  EXPECT_EQ(probes, 3);
}

TEST(Health, DrainingOrHavingNoModelsFailsReadinessAlone) {
  bool has_models = false;
  Health health([] { return absl::OkStatus(); }, [&] { return has_models; });
  EXPECT_TRUE(health.Live() && !health.Ready());
  has_models = true;
  EXPECT_TRUE(health.Ready());
  health.Drain();
  EXPECT_TRUE(health.Live() && !health.Ready());
}

class WatchdogDeathTest : public TargetTest {};

// A copy from a null pointer spoils the CUDA context of its own process, and nothing else.
[[noreturn]] void FaultAndReport(Backend& gpu) {
  Watchdog watchdog(seconds(60));
  watchdog.StartProbing(gpu, milliseconds(1)).IgnoreError();
  const auto stream = gpu.NewStream().value();
  std::this_thread::sleep_for(milliseconds(50));
  const bool was_well = watchdog.Check().ok();
  const void* const inputs[] = {nullptr};
  void* const outputs[] = {nullptr};
  stream->Run(MapStep::Of(4, {{MapAxis{64, 1}}}), {inputs, outputs}, {});
  std::_Exit(was_well && FailsSoon(watchdog) ? 0 : 1);
}

TEST_P(WatchdogDeathTest, AFaultOnAnotherStreamIsNoticed) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(FaultAndReport(*backends.cuda), testing::ExitedWithCode(0), "");
}

FENC_TEST_ON(WatchdogDeathTest, std::vector{EachDevice().back()});

}  // namespace
}  // namespace fenc
