// Adds up the time in which a device has any work, however many pieces of it overlap.
#pragma once

#include <chrono>
#include <mutex>

namespace fenc {

// Safe for any number of threads.
class BusyClock {
 public:
  using Clock = std::chrono::steady_clock;

  // One piece of work, which lasts for as long as this lives.
  class Work {
   public:
    explicit Work(BusyClock& clock) : clock_(clock) {
      const std::lock_guard lock(clock_.mutex_);
      if (clock_.pieces_++ == 0) clock_.busy_since_ = Clock::now();
    }
    Work(const Work&) = delete;
    Work& operator=(const Work&) = delete;
    ~Work() {
      const std::lock_guard lock(clock_.mutex_);
      if (--clock_.pieces_ == 0) clock_.finished_ += Clock::now() - clock_.busy_since_;
    }

   private:
    BusyClock& clock_;
  };

  // Up to now, and so with the work that is still going on.
  Clock::duration total() const {
    const std::lock_guard lock(mutex_);
    return pieces_ == 0 ? finished_ : finished_ + (Clock::now() - busy_since_);
  }

 private:
  mutable std::mutex mutex_;
  int pieces_ = 0;
  Clock::time_point busy_since_;
  Clock::duration finished_{};
};

}  // namespace fenc
