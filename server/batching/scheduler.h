// Decides where each request runs: on which device, and on which thread.
#pragma once

#include <memory>
#include <optional>

#include <absl/status/statusor.h>

#include "server/batching/workers.h"

namespace fenc {

// The ways to run one model.
struct Routes {
  std::unique_ptr<Program> main;
  std::unique_ptr<Program> on_cpu;       // If the main one uses the GPU, and need not.
  std::optional<int64_t> gpu_min_bytes;  // Of inputs. It replaces the cost model.
  Clock::duration max_queue_delay{};
};

struct SchedulerOptions {
  int cores = 1;
  PerDevice<int> workers = {1, 1};
  QueueLimits limits;
  Watchdog* gpu_watchdog = nullptr;
};

class Scheduler {
 public:
  static absl::StatusOr<std::unique_ptr<Scheduler>> Create(const Backends& backends,
                                                           const SchedulerOptions& options);

  // Binds the request to the program that should answer it soonest.
  absl::Status Route(Request& request, const Routes& routes) const;

  // Takes a request that has been routed. A brief one is complete when this returns.
  void Submit(std::unique_ptr<Request> request, const Routes& routes);

 private:
  Scheduler(std::shared_ptr<Backend> cpu, int cores) : cpu_(std::move(cpu)), cores_(cores) {}

  const std::shared_ptr<Backend> cpu_;
  const int cores_;
  PerDevice<std::unique_ptr<Workers>> workers_;
};

}  // namespace fenc
