// A completion queue with the thread that runs its handlers.

#ifndef FENC_CLIENT_INTERNAL_EVENT_LOOP_H_
#define FENC_CLIENT_INTERNAL_EVENT_LOOP_H_

#include <atomic>
#include <cstddef>
#include <functional>
#include <thread>

#include "absl/time/time.h"
#include "grpcpp/completion_queue.h"

namespace fenc::client::internal {

class EventLoop {
 public:
  // The one behind every Client. It is never destroyed, so calls may outlive their client.
  static EventLoop& Shared();

  EventLoop();
  // Waits for every handler, and for those that they add.
  ~EventLoop();

  grpc::CompletionQueue* queue() { return &queue_; }

  // For exactly one operation on queue(), whose success `handler` is told.
  void* Tag(std::function<void(bool ok)> handler);

  void RunAfter(absl::Duration delay, std::function<void()> task);

 private:
  void Run();

  grpc::CompletionQueue queue_;
  std::atomic<size_t> tags_ = 0;
  bool stopping_ = false;  // Only `thread_` touches it.
  std::thread thread_;
};

}  // namespace fenc::client::internal

#endif  // FENC_CLIENT_INTERNAL_EVENT_LOOP_H_
