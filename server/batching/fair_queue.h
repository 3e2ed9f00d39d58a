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

  // The next model's oldest request, with those that merge with it. Empty if none is due.
  //
  // Under overload, first come first served would start every request just before its deadline, and
  // finish none in time. So while a model's oldest request is past its half time, the newest go
  // first. The old ones still run if the load falls before they expire.
  Batch Pop(Clock::time_point now);

  // Removes each model's oldest requests, for as long as they have expired or been cancelled.
  Batch PopUnwanted();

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
  };

  Clock::time_point DueOf(const Line& line) const;
  std::unique_ptr<Request> Take(Line& line, Waiting& waiting);
  // Takes *first and those before `end` that merge with it, and leaves their places null.
  template <typename Iterator>
  Batch TakeBatch(Line& line, Iterator first, Iterator end);

  const QueueLimits limits_;
  std::list<Line> lines_;  // In turn. None is empty.
  Load load_;
};

}  // namespace fenc
