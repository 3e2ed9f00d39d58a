#include "client/internal/callback_thread.h"

#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

namespace fenc::client::internal {
namespace {

using Clock = std::chrono::steady_clock;

struct Tasks {
  [[noreturn]] void Run() {
    for (;;) Take()();
  }

  std::function<void()> Take() {
    std::unique_lock lock(mutex);
    added.wait(lock, [this] { return !by_time.empty(); });
    while (by_time.begin()->first > Clock::now()) added.wait_until(lock, by_time.begin()->first);
    return std::move(by_time.extract(by_time.begin()).mapped());
  }

  std::mutex mutex;
  std::condition_variable added;
  std::multimap<Clock::time_point, std::function<void()>> by_time;
  std::thread thread{&Tasks::Run, this};
};

}  // namespace

void RunOnCallbackThread(std::function<void()> task, absl::Duration delay) {
  static Tasks& tasks = *new Tasks;
  const std::lock_guard lock(tasks.mutex);
  tasks.by_time.emplace(Clock::now() + absl::ToChronoNanoseconds(delay), std::move(task));
  tasks.added.notify_one();
}

}  // namespace fenc::client::internal
