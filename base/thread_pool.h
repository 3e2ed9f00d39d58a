// Threads that help whoever has a long piece of work that can be cut into shares.
#pragma once

#include <unistd.h>

#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include <absl/functional/function_ref.h>

#include "base/share.h"

namespace fenc {

// Safe for any number of callers. Each works on its own shares too, so none waits for a helper that
// is busy with another's.
class ThreadPool {
 public:
  explicit ThreadPool(int helpers) : helpers_(helpers) {}

  int helpers() const { return helpers_; }

  // The helpers inherit the calling thread's priority. Without this call, the first Run starts
  // them.
  void Start();

  // Returns when work has been called with each of `count` shares.
  void Run(int count, absl::FunctionRef<void(Share)> work);

 private:
  struct Task {
    absl::FunctionRef<void(Share)> work;
    int count = 0;
    int started = 0;
    int finished = 0;
    std::condition_variable done;
  };

  void Help(const std::stop_token& stop);
  void RunOneShare(Task& task, std::unique_lock<std::mutex>& lock);

  const int helpers_;
  const pid_t process_ = getpid();
  std::once_flag started_;
  std::mutex mutex_;
  std::condition_variable_any wanted_;
  std::list<Task*> open_;  // Those with shares that nobody has started.
  std::vector<std::jthread> threads_;
};

}  // namespace fenc
