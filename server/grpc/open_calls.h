// The calls that gRPC has handed to fenc and not yet finished, and which of them are stuck.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>

#include <absl/container/flat_hash_set.h>
#include <grpcpp/server_context.h>

#include "server/batching/request.h"

namespace fenc {

// The context of every call of a server that was given OpenCalls::NewAllocator.
class CallContext final : public grpc::CallbackServerContext {
 public:
  explicit CallContext(Clock::duration socket_wait) : arrival_(Clock::now() - socket_wait) {}

  static CallContext& Of(grpc::CallbackServerContext& context) {
    return static_cast<CallContext&>(context);
  }

  // When the whole request had reached this machine. Under load that is well before gRPC reads it,
  // and again before gRPC finds a thread for its handler.
  Clock::time_point arrival() const { return arrival_; }

  void StartHandling() { is_waiting_ = false; }
  bool is_waiting() const { return is_waiting_; }

  // A reply stays in memory until its client has read it. The call is stuck if that takes too long.
  void StartSending(int64_t bytes);
  void EndSending() { stuck_after_ = Clock::time_point::max(); }
  bool IsStuck(Clock::time_point now) const { return now > stuck_after_.load(); }

 private:
  const Clock::time_point arrival_;
  std::atomic<bool> is_waiting_ = true;
  std::atomic<Clock::time_point> stuck_after_ = Clock::time_point::max();
};

// Safe for any number of threads.
class OpenCalls {
 public:
  // This must outlive the server that is given the allocator.
  std::unique_ptr<grpc::ContextAllocator> NewAllocator();

  // Called at intervals. New calls count as having waited this long in their sockets. Returns how
  // many calls have reached the machine, and are held up on their way to a handler.
  int64_t UpdateBacklog(Clock::duration socket_wait);

  // Whether any call is being worked on, or is having its reply read.
  bool AnyInProgress() const;

  // Frees the memory that stuck calls hold, and logs whose they were.
  void CancelStuck();

 private:
  class Allocator;

  mutable std::mutex mutex_;
  absl::flat_hash_set<CallContext*> calls_;
  std::atomic<Clock::duration> socket_wait_{};
  Clock::time_point last_update_ = Clock::now();
  int64_t new_calls_ = 0;  // Since then.
};

}  // namespace fenc
