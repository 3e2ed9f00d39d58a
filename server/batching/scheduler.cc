#include "server/batching/scheduler.h"

#include "kernels/core/status_macros.h"

namespace fenc {

absl::StatusOr<std::unique_ptr<Scheduler>> Scheduler::Create(const Backends& backends,
                                                             const SchedulerOptions& options) {
  std::unique_ptr<Scheduler> scheduler(new Scheduler(options));
  for (int i = 0; i < options.workers; ++i) {
    FENC_ASSIGN_OR_RETURN(std::unique_ptr<Executor> executor, Executor::Create(backends));
    scheduler->workers_.emplace_back(
        [self = scheduler.get(), executor = std::move(executor)] { self->Work(*executor); });
  }
  return scheduler;
}

Scheduler::~Scheduler() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  workers_.clear();
}

void Scheduler::Submit(std::unique_ptr<QueuedRequest> request) {
  std::unique_lock lock(mutex_);
  if (waiting_.size() >= options_.most_waiting ||
      request->bytes() > options_.most_waiting_bytes - waiting_bytes_) {
    const std::string reason = absl::StrCat("the queue is full, with ", waiting_.size(),
                                            " requests of ", waiting_bytes_, " bytes; retry later");
    lock.unlock();
    request->Complete({absl::UnavailableError(reason)});
    return;
  }
  waiting_bytes_ += request->bytes();
  waiting_.push_back(std::move(request));
  lock.unlock();
  changed_.notify_one();
}

std::unique_ptr<QueuedRequest> Scheduler::Next() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return stopping_ || !waiting_.empty(); });
  if (waiting_.empty()) return nullptr;
  std::unique_ptr<QueuedRequest> request = std::move(waiting_.front());
  waiting_.pop_front();
  waiting_bytes_ -= request->bytes();
  return request;
}

void Scheduler::Work(Executor& executor) {
  while (const std::unique_ptr<QueuedRequest> request = Next()) {
    const absl::StatusOr<Job> job = request->Prepare();
    request->Complete(job.ok() ? executor.Run(*job) : Outcome{job.status()});
  }
}

}  // namespace fenc
