// Notices a GPU that has failed for good, or that has stopped answering.
#pragma once

#include <chrono>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "engine/runtime/backend.h"

namespace fenc {

// Safe for any number of threads.
class Watchdog {
 public:
  using Time = std::chrono::steady_clock::time_point;
  using Seconds = std::chrono::duration<double>;

  explicit Watchdog(Seconds timeout, std::function<Time()> now = std::chrono::steady_clock::now)
      : timeout_(timeout), now_(std::move(now)) {}

  // From now on it gives the device a trivial task in each period. After a fatal error, on any
  // stream, CUDA fails them all; so no list of fatal errors is needed, and an idle GPU is tried
  // too.
  absl::Status StartProbing(Backend& device, Seconds period);

  // Runs work that must not outlast the timeout.
  void Watch(absl::FunctionRef<void()> work);

  // A failed probe stands for ever, and overdue work until it ends.
  absl::Status Check() const;

 private:
  const Seconds timeout_;
  const std::function<Time()> now_;
  mutable std::mutex mutex_;
  std::list<Time> starts_;  // Of the work in hand, the oldest first.
  absl::Status fatal_;
  std::jthread prober_;
};

}  // namespace fenc
