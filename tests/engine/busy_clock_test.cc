#include "engine/runtime/busy_clock.h"

#include <optional>
#include <thread>

#include <gtest/gtest.h>

namespace fenc {
namespace {

constexpr std::chrono::milliseconds kPause(5);

TEST(BusyClock, CountsOverlappingWorkOnceAndStopsWithTheLast) {
  BusyClock clock;
  const auto start = BusyClock::Clock::now();
  std::optional<BusyClock::Work> first(clock);
  std::optional<BusyClock::Work> second(clock);
  std::this_thread::sleep_for(kPause);
  first.reset();
  std::this_thread::sleep_for(kPause);
  EXPECT_GE(clock.total(), 2 * kPause);
  second.reset();
  const auto total = clock.total();
  EXPECT_LE(total, BusyClock::Clock::now() - start);
  std::this_thread::sleep_for(kPause);
  EXPECT_EQ(clock.total(), total);
}

}  // namespace
}  // namespace fenc
