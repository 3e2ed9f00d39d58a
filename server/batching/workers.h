// The threads that run one device's requests, each with streams of its own.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include <absl/status/statusor.h>

#include "server/batching/fair_queue.h"
#include "server/batching/watchdog.h"

namespace fenc {

class Workers {
 public:
  // The watchdog may be null.
  static absl::StatusOr<std::unique_ptr<Workers>> Start(const Backends& backends, int count,
                                                        const QueueLimits& limits,
                                                        Watchdog* watchdog);

  // Finishes what is queued.
  ~Workers();

  // A full queue refuses at once, with UNAVAILABLE.
  void Submit(std::unique_ptr<Request> request, Clock::duration delay);

 private:
  explicit Workers(const QueueLimits& limits) : queue_(limits) {}

  // Empty when it is time to stop.
  Batch Next();

  std::mutex mutex_;
  std::condition_variable changed_;
  FairQueue queue_;
  bool stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace fenc
