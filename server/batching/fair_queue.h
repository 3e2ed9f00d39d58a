// The requests that wait for one device. Models take turns, and none can fill the queue.
#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <optional>

#include "server/batching/request.h"

namespace fenc {

struct QueueLimits {
  int64_t requests = 8192;
  int64_t bytes = int64_t{4} << 30;
  // Past these, merging saves nothing more, and only makes the first request wait for the last.
  int64_t batch_requests = 256;
  int64_t batch_bytes = 4 << 20;
  Cost batch_work = std::chrono::milliseconds(10);
};

// For one thread at a time. It never looks at a clock.
class FairQueue {
 public:
  explicit FairQueue(const QueueLimits& limits) : limits_(limits) {}

  // A model may have only as much waiting as is still free, so there is room left for the others.
  absl::Status CheckRoomFor(const Request& request) const;

  // The request may wait until `due` for others to merge with.
  void Push(std::unique_ptr<Request> request, Clock::time_point due);

  // The next model's oldest request that can still be ready in time, with those that merge with it.
  // Under overload the very oldest would always start just before its deadline, and none would
  // finish. If none can be in time, it takes the newest. Empty if none is due.
  Batch Pop(Clock::time_point now);

  // Tells Pop how long the model's batches take.
  void NoteBatchTime(const Program* program, Clock::duration took);

  // Removes each model's oldest requests, for as long as they have expired or been cancelled, or
  // are past `ready_by` while a newer one is not.
  Batch Shed(Clock::time_point now);

  // When Pop will next have something, if anything is waiting.
  std::optional<Clock::time_point> NextDue() const;

 private:
  struct Load {
    void Add(const Request& request, int sign);

    int64_t requests = 0;
    int64_t input_bytes = 0;
    int64_t all_bytes = 0;
  };

  struct Waiting {
    std::unique_ptr<Request> request;
    Clock::time_point due;
  };

  struct Line {
    const Program* program = nullptr;
    std::deque<Waiting> waiting;
    Load load;
    Clock::duration batch_time{};  // Of its last few batches.
  };

  Clock::time_point DueOf(const Line& line) const;
  std::unique_ptr<Request> Take(Line& line, Waiting& waiting);
  Batch TakeBatch(Line& line, int64_t first);

  const QueueLimits limits_;
  std::list<Line> lines_;  // In turn. None is empty.
  Load load_;
};

}  // namespace fenc
