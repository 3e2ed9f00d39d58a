#include "server/batching/fair_queue.h"

#include <gmock/gmock.h>

#include "tests/server/batching_fixture.h"

namespace fenc {
namespace {

using std::chrono::seconds;
using testing::ElementsAre;
using testing::IsEmpty;

constexpr Clock::time_point kNow(seconds(100));

class FairQueueTest : public testing::Test {
 protected:
  // Requests are told apart by their numbers of rows.
  static bool Offer(FairQueue& queue, const Model& model, int64_t rows, int64_t width = 1,
                    seconds delay = {}) {
    auto request = std::make_unique<KeysRequest>(model, Keys(rows * width), width);
    if (!queue.CheckRoomFor(*request).ok()) return false;
    queue.Push(std::move(request), kNow + delay);
    return true;
  }

  KeysRequest& Push(FairQueue& queue, int64_t rows) const {
    auto request = std::make_unique<KeysRequest>(flooded, Keys(rows));
    KeysRequest& pushed = *request;
    queue.Push(std::move(request), kNow);
    return pushed;
  }

  static Keys Pop(FairQueue& queue, seconds later = {}) {
    Keys rows;
    for (const auto& request : queue.Pop(kNow + later)) rows.push_back(request->rows);
    return rows;
  }

  const Backends backends{MakeCpuBackend()};
  const Model flooded = TableModel(0, backends);
  const Model quiet = TableModel(0, backends);
};

TEST_F(FairQueueTest, OnlyRequestsWithLikeRowsForOneModelLeaveTogether) {
  FairQueue queue({});
  Offer(queue, flooded, 1);
  Offer(queue, flooded, 2, 3);
  Offer(queue, quiet, 3);
  Offer(queue, flooded, 4);
  Offer(queue, flooded, 5, 3);
  EXPECT_THAT(Pop(queue), ElementsAre(1, 4));
  EXPECT_THAT(Pop(queue), ElementsAre(3));
  EXPECT_THAT(Pop(queue), ElementsAre(2, 5));
  EXPECT_EQ(queue.NextDue(), std::nullopt);
}

TEST_F(FairQueueTest, ABatchStopsAtEitherLimitButALargeRequestStillGoes) {
  FairQueue queue({.batch_requests = 3, .batch_bytes = 160});
  for (const int64_t rows : {1, 2, 3, 4, 50, 7, 6}) Offer(queue, flooded, rows);
  EXPECT_THAT(Pop(queue), ElementsAre(1, 2, 3));
  EXPECT_THAT(Pop(queue), ElementsAre(4));
  EXPECT_THAT(Pop(queue), ElementsAre(50));
  EXPECT_THAT(Pop(queue), ElementsAre(7));
}

TEST_F(FairQueueTest, AFloodLeavesRoomAndTurnsForAnotherModel) {
  FairQueue queue({.requests = 20, .batch_requests = 2});
  int accepted = 0;
  while (Offer(queue, flooded, 1)) ++accepted;
  EXPECT_EQ(accepted, 10);
  EXPECT_TRUE(Offer(queue, quiet, 9));
  EXPECT_THAT(Pop(queue), ElementsAre(1, 1));
  EXPECT_THAT(Pop(queue), ElementsAre(9));
}

TEST_F(FairQueueTest, TheOldestThatCanBeInTimeGoesFirstOrElseTheNewest) {
  FairQueue queue({.batch_requests = 2});
  for (const int64_t rows : {1, 2, 3, 4, 5, 6, 7, 8, 9})
    Push(queue, rows).ready_by = kNow + seconds(rows);
  EXPECT_THAT(Pop(queue), ElementsAre(1, 2));
  queue.NoteBatchTime(&KeysRequest(flooded, {}).call().program(), seconds(2));
  EXPECT_THAT(Pop(queue, seconds(1)), ElementsAre(5, 6));
  EXPECT_THAT(Pop(queue, seconds(6)), ElementsAre(9));
}

TEST_F(FairQueueTest, ALateRequestIsShedOnlyForOneThatHasTime) {
  FairQueue queue({});
  Push(queue, 1).wanted = absl::CancelledError("");
  Push(queue, 2).ready_by = kNow;
  EXPECT_EQ(queue.Shed(kNow + seconds(1)).size(), 1);
  for (const int64_t rows : {3, 4}) Push(queue, rows);
  EXPECT_EQ(queue.Shed(kNow + seconds(1)).size(), 1);
  EXPECT_THAT(Pop(queue, seconds(1)), ElementsAre(3, 4));
}

TEST_F(FairQueueTest, SlowRequestsDoNotMerge) {
  FairQueue queue({.batch_work = std::chrono::microseconds(10)});
  for (const int64_t rows : {1, 50'000, 2}) Push(queue, rows);
  EXPECT_THAT(Pop(queue), ElementsAre(1, 2));
}

TEST_F(FairQueueTest, BytesAreSharedOutInTheSameWay) {
  FairQueue queue({.bytes = 800});
  EXPECT_TRUE(Offer(queue, flooded, 40));
  EXPECT_FALSE(Offer(queue, flooded, 21));
  EXPECT_FALSE(Offer(queue, quiet, 61));
  EXPECT_TRUE(Offer(queue, quiet, 60));
}

TEST_F(FairQueueTest, ADelayHoldsOnlyItsModelAndOnlyUntilTheBatchIsFull) {
  FairQueue queue({.batch_requests = 3});
  Offer(queue, flooded, 1, 1, seconds(5));
  Offer(queue, flooded, 2, 1, seconds(6));
  Offer(queue, quiet, 3);
  EXPECT_THAT(Pop(queue), ElementsAre(3));
  EXPECT_THAT(Pop(queue, seconds(4)), IsEmpty());
  EXPECT_EQ(queue.NextDue(), kNow + seconds(5));
  EXPECT_THAT(Pop(queue, seconds(5)), ElementsAre(1, 2));
  for (const int64_t rows : {4, 5, 6}) Offer(queue, flooded, rows, 1, seconds(5));
  EXPECT_THAT(Pop(queue), ElementsAre(4, 5, 6));
}

}  // namespace
}  // namespace fenc
