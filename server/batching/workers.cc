#include "server/batching/workers.h"

#include "base/status.h"
#include "server/batching/run_batch.h"

namespace fenc {
namespace {

void Refuse(Batch&& shed) {
  for (const std::unique_ptr<Request>& request : std::exchange(shed, {})) {
    absl::Status why = request->CheckWanted();
    why.Update(absl::UnavailableError(
        "the server is overloaded, and cannot answer before the deadline; retry later"));
    request->Complete({.outcome = {std::move(why)}, .started = Clock::now()});
  }
}

}  // namespace

absl::StatusOr<std::unique_ptr<Workers>> Workers::Start(const Backends& backends, int count,
                                                        const QueueLimits& limits,
                                                        Watchdog* watchdog) {
  std::unique_ptr<Workers> workers(new Workers(limits));
  for (int i = 0; i < count; ++i) {
    FENC_ASSIGN_OR_RETURN(std::unique_ptr<Executor> executor, Executor::Create(backends));
    workers->threads_.emplace_back(
        [self = workers.get(), executor = std::move(executor), watchdog] {
          for (Batch batch = self->Next(); !batch.empty(); batch = self->Next()) {
            const Program* const program = &batch.front()->call().program();
            const Clock::time_point start = Clock::now();
            const auto run = [&] { RunBatch(std::move(batch), *executor); };
            watchdog != nullptr ? watchdog->Watch(run) : run();
            const std::lock_guard lock(self->mutex_);
            self->queue_.NoteBatchTime(program, Clock::now() - start);
          }
        });
  }
  return workers;
}

Workers::~Workers() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  threads_.clear();
}

void Workers::Submit(std::unique_ptr<Request> request, Clock::duration delay) {
  std::unique_lock lock(mutex_);
  // Also here, so that they take no room while every worker is busy with a long batch.
  Batch shed = queue_.Shed(Clock::now());
  const absl::Status room = queue_.CheckRoomFor(*request);
  if (room.ok()) queue_.Push(std::exchange(request, nullptr), Clock::now() + delay);
  lock.unlock();
  room.ok() ? changed_.notify_one() : request->Complete({{room}});
  Refuse(std::move(shed));
}

Batch Workers::Next() {
  std::unique_lock lock(mutex_);
  while (true) {
    if (Batch shed = queue_.Shed(Clock::now()); !shed.empty()) {
      lock.unlock();
      Refuse(std::move(shed));
      lock.lock();
    }
    Batch batch = queue_.Pop(stopping_ ? Clock::time_point::max() : Clock::now());
    const std::optional<Clock::time_point> due = queue_.NextDue();
    if (!batch.empty() || stopping_) {
      // This may have been the one worker that was watching the time for the rest.
      if (due) changed_.notify_one();
      return batch;
    }
    if (due) {
      changed_.wait_until(lock, *due);
    } else {
      changed_.wait(lock);
    }
  }
}

}  // namespace fenc
