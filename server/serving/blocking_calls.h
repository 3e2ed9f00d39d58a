// Threads for the calls that may block, to load a model or to map a region, which a listener's must
// not.
#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <list>
#include <mutex>

#include <absl/status/status.h>
#include <absl/strings/str_cat.h>

namespace fenc {

// Safe for any number of threads. Its destructor waits for the calls.
class BlockingCalls {
 public:
  absl::Status Start(std::function<void()> call) {
    constexpr size_t kMaxCalls = 64;
    const std::lock_guard lock(mutex_);
    running_.remove_if([](const std::future<void>& each) {
      return each.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    if (running_.size() >= kMaxCalls) {
      return absl::UnavailableError(
          absl::StrCat(kMaxCalls, " such calls are running; retry later"));
    }
    running_.push_back(std::async(std::launch::async, std::move(call)));
    return absl::OkStatus();
  }

 private:
  std::mutex mutex_;
  std::list<std::future<void>> running_;
};

}  // namespace fenc
