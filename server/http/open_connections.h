// The connections that are open, and how long each may wait for its client. One sweep over them all
// costs less than a timer for every read and write.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <set>

#include "server/batching/request.h"

namespace fenc {

class OpenConnections;

// Its socket must stay open for as long as it lives. All but the sweep use it from one strand.
class WatchedSocket {
 public:
  enum class State : uint8_t { kIdle, kReading, kWorking, kWriting };

  // A client must move this many bytes, or all that are left, in each such time.
  static constexpr int64_t kLeastBytes = 128 << 10;
  static constexpr std::chrono::seconds kPatience{5};

  WatchedSocket(int socket, OpenConnections& all);
  WatchedSocket(const WatchedSocket&) = delete;
  WatchedSocket& operator=(const WatchedSocket&) = delete;
  ~WatchedSocket();

  // Once the time is up, a read or a write that waits fails. After a read, a reply can still be
  // sent.
  void Enter(State state, Clock::duration time = kPatience);
  // `total` counts from Enter.
  void NoteProgress(int64_t total);
  bool timed_out() const { return timed_out_; }

 private:
  friend class OpenConnections;

  const int socket_;
  OpenConnections& all_;
  std::atomic<State> state_ = State::kWorking;
  std::atomic<Clock::time_point> deadline_ = Clock::time_point::max();
  std::atomic<bool> timed_out_ = false;
  int64_t next_mark_ = 0;
};

// Safe for any number of threads.
class OpenConnections {
 public:
  enum class Cut : uint8_t { kLate, kLateAndIdle, kAll };

  void Sweep(Cut cut);
  int64_t size() const;

 private:
  friend class WatchedSocket;

  mutable std::mutex mutex_;
  std::set<WatchedSocket*> sockets_;
};

}  // namespace fenc
