#include "server/batching/scheduler.h"

#include <latch>
#include <vector>

#include <gmock/gmock.h>

namespace fenc {
namespace {

using absl::StatusCode;

// Holds its worker until the gate opens, and is then dropped as cancelled.
class GatedRequest final : public QueuedRequest {
 public:
  GatedRequest(int64_t bytes, std::latch* started, std::latch& gate, StatusCode& result)
      : bytes_(bytes), started_(started), gate_(gate), result_(result) {}

  int64_t bytes() const override { return bytes_; }

  absl::StatusOr<Job> Prepare() override {
    if (started_ != nullptr) started_->count_down();
    gate_.wait();
    return absl::CancelledError();
  }

  void Complete(Outcome outcome) override { result_ = outcome.status.code(); }

 private:
  int64_t bytes_;
  std::latch* started_;
  std::latch& gate_;
  StatusCode& result_;
};

TEST(Scheduler, RefusesPastEitherLimitAtOnceAndFinishesTheRestWhenItStops) {
  std::latch started(1);
  std::latch gate(1);
  std::vector<StatusCode> results(5, StatusCode::kUnknown);
  auto scheduler =
      Scheduler::Create({MakeCpuBackend()}, {.most_waiting = 2, .most_waiting_bytes = 100}).value();
  scheduler->Submit(std::make_unique<GatedRequest>(100, &started, gate, results[0]));
  started.wait();
  int next = 1;
  for (const int64_t bytes : {60, 41, 40, 0}) {
    scheduler->Submit(std::make_unique<GatedRequest>(bytes, nullptr, gate, results[next++]));
  }
  EXPECT_EQ(results[2], StatusCode::kUnavailable);
  EXPECT_EQ(results[4], StatusCode::kUnavailable);

  gate.count_down();
  scheduler.reset();
  for (const int accepted : {0, 1, 3}) EXPECT_EQ(results[accepted], StatusCode::kCancelled);
}

}  // namespace
}  // namespace fenc
