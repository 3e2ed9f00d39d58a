// Decides on which thread each request runs: its caller's, or a worker's.
#pragma once

#include <memory>

#include <absl/status/statusor.h>

#include "server/batching/workers.h"

namespace fenc {

struct SchedulerOptions {
  PerDevice<int> workers = {1, 1};
  QueueLimits limits;
  Watchdog* gpu_watchdog = nullptr;
};

class Scheduler {
 public:
  static absl::StatusOr<std::unique_ptr<Scheduler>> Create(const Backends& backends,
                                                           const SchedulerOptions& options);

  // A brief request is complete when this returns. One that can merge waits for up to
  // `max_queue_delay` for others.
  void Submit(std::unique_ptr<Request> request, Clock::duration max_queue_delay);

 private:
  explicit Scheduler(std::shared_ptr<Backend> cpu) : cpu_(std::move(cpu)) {}

  const std::shared_ptr<Backend> cpu_;
  PerDevice<std::unique_ptr<Workers>> workers_;
};

}  // namespace fenc
