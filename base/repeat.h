// The loop of a thread that does something at intervals.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stop_token>

#include <absl/functional/function_ref.h>

namespace fenc {

// Calls act() after each period, until it is told to stop.
inline void Repeat(const std::stop_token& stop, std::chrono::duration<double> period,
                   absl::FunctionRef<void()> act) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleeper;
  while (!sleeper.wait_for(lock, stop, period, [&] { return stop.stop_requested(); })) act();
}

}  // namespace fenc
