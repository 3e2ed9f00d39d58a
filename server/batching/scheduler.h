// A bounded queue of requests, and the workers that run them. Each worker has its own streams.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include <absl/status/statusor.h>

#include "server/runtime/executor.h"

namespace fenc {

class QueuedRequest {
 public:
  virtual ~QueuedRequest() = default;

  // What it holds while it waits.
  virtual int64_t bytes() const = 0;

  // Called when its turn comes. An error, such as an expired deadline, drops the request.
  virtual absl::StatusOr<Job> Prepare() = 0;

  // Called exactly once, whatever happens.
  virtual void Complete(Outcome outcome) = 0;
};

struct SchedulerOptions {
  int workers = 1;
  size_t most_waiting = 4096;
  int64_t most_waiting_bytes = int64_t{4} << 30;
};

class Scheduler {
 public:
  static absl::StatusOr<std::unique_ptr<Scheduler>> Create(const Backends& backends,
                                                           const SchedulerOptions& options);

  // Finishes what is queued.
  ~Scheduler();

  // A full queue refuses at once, with UNAVAILABLE.
  void Submit(std::unique_ptr<QueuedRequest> request);

 private:
  explicit Scheduler(const SchedulerOptions& options) : options_(options) {}

  // Null when it is time to stop.
  std::unique_ptr<QueuedRequest> Next();
  void Work(Executor& executor);

  const SchedulerOptions options_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::unique_ptr<QueuedRequest>> waiting_;
  int64_t waiting_bytes_ = 0;
  bool stopping_ = false;
  std::vector<std::jthread> workers_;
};

}  // namespace fenc
