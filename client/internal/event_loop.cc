#include "client/internal/event_loop.h"

#include <memory>
#include <utility>

#include "absl/time/clock.h"
#include "grpcpp/alarm.h"

namespace fenc::client::internal {

using Handler = std::function<void(bool)>;

EventLoop& EventLoop::Shared() {
  static auto* const loop = new EventLoop;
  return *loop;
}

EventLoop::EventLoop() : thread_([this] { Run(); }) {}

EventLoop::~EventLoop() {
  RunAfter(absl::ZeroDuration(), [this] { stopping_ = true; });
  thread_.join();
}

void* EventLoop::Tag(Handler handler) {
  ++tags_;
  return new Handler(std::move(handler));
}

void EventLoop::RunAfter(absl::Duration delay, std::function<void()> task) {
  // Destroying an alarm makes it fire, so its handler owns it.
  const auto alarm = std::make_shared<grpc::Alarm>();
  alarm->Set(&queue_, absl::ToChronoTime(absl::Now() + delay),
             Tag([alarm, task = std::move(task)](bool) { task(); }));
}

void EventLoop::Run() {
  void* tag = nullptr;
  for (bool ok = false; queue_.Next(&tag, &ok);) {
    (*std::unique_ptr<Handler>(static_cast<Handler*>(tag)))(ok);
    if (--tags_ == 0 && stopping_) queue_.Shutdown();
  }
}

}  // namespace fenc::client::internal
