#include "engine/runtime/range_pool.h"

#include <atomic>
#include <random>
#include <thread>
#include <vector>

#include <gtest/gtest.h>

namespace fenc {
namespace {

TEST(RangePool, MergesNeighboursInAnyOrder) {
  RangePool pool(30);
  EXPECT_EQ(pool.Take(10), 0);
  EXPECT_EQ(pool.Take(10), 10);
  EXPECT_EQ(pool.Take(10), 20);
  for (const int64_t offset : {0, 20, 10}) pool.GiveBack(offset, 10);
  EXPECT_EQ(pool.Take(30), 0);
}

TEST(RangePool, CountsItsBytesAndTheLoansThatFoundNoRoom) {
  RangePool pool(30);
  const int64_t offset = pool.Take(20);
  EXPECT_EQ(pool.usage().used_bytes, 20);
  EXPECT_EQ(pool.usage().exhaustions, 0);
  EXPECT_FALSE(pool.TryToTake(11));
  std::jthread waiter([&] { pool.Take(25); });
  while (pool.usage().exhaustions < 2) std::this_thread::yield();
  pool.GiveBack(offset, 20);
  waiter.join();
  EXPECT_EQ(pool.usage().used_bytes, 25);
  EXPECT_EQ(pool.usage().exhaustions, 2);
}

TEST(RangePool, NeverLendsAByteTwiceWhileThreadsCompete) {
  constexpr int kSize = 16;
  RangePool pool(kSize);
  std::vector<std::atomic<int>> borrowers(kSize);
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int seed = 0; seed < 4; ++seed) {
    threads.emplace_back([&, seed] {
      std::mt19937 random(seed);
      for (int round = 0; round < 300; ++round) {
        const auto bytes = static_cast<int64_t>(random() % kSize + 1);
        const int64_t offset = pool.Take(bytes);
        for (int64_t i = offset; i < offset + bytes; ++i) EXPECT_EQ(++borrowers.at(i), 1);
        std::this_thread::yield();
        for (int64_t i = offset; i < offset + bytes; ++i) --borrowers[i];
        pool.GiveBack(offset, bytes);
      }
    });
  }
}

}  // namespace
}  // namespace fenc
