#include "base/thread_pool.h"

namespace fenc {

void ThreadPool::Start() {
  std::call_once(started_, [this] {
    for (int i = 0; i < helpers_; ++i)
      threads_.emplace_back([this](const std::stop_token& stop) { Help(stop); });
  });
}

void ThreadPool::Run(int count, absl::FunctionRef<void(Share)> work) {
  // The child of a fork has no helpers, and its copies of their locks may be held for ever.
  if (count == 1 || getpid() != process_) {
    for (int i = 0; i < count; ++i) work({i, count});
    return;
  }
  Start();
  Task task{work, count};
  std::unique_lock lock(mutex_);
  open_.push_back(&task);
  lock.unlock();
  if (count > helpers()) {
    wanted_.notify_all();
  } else {
    for (int i = 1; i < count; ++i) wanted_.notify_one();
  }
  lock.lock();
  while (task.started < count) RunOneShare(task, lock);
  task.done.wait(lock, [&] { return task.finished == count; });
}

void ThreadPool::Help(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (wanted_.wait(lock, stop, [this] { return !open_.empty(); })) {
    // The tasks take turns.
    open_.splice(open_.end(), open_, open_.begin());
    RunOneShare(*open_.back(), lock);
  }
}

void ThreadPool::RunOneShare(Task& task, std::unique_lock<std::mutex>& lock) {
  const Share share{task.started++, task.count};
  if (task.started == task.count) open_.remove(&task);
  lock.unlock();
  task.work(share);
  lock.lock();
  if (++task.finished == task.count) task.done.notify_one();
}

}  // namespace fenc
