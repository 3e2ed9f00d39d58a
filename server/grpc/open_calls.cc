#include "server/grpc/open_calls.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include <grpc/grpc.h>
#include <grpcpp/generic/callback_generic_service.h>
#include <spdlog/spdlog.h>

namespace fenc {

void CallContext::StartSending(int64_t bytes) {
  constexpr std::chrono::seconds kLongestPause(3);
  constexpr std::chrono::nanoseconds kSlowestByte(100);  // 10 MB a second.
  StartHandling();
  stuck_after_ = Clock::now() + kLongestPause + bytes * kSlowestByte;
}

class OpenCalls::Allocator final : public grpc::ContextAllocator {
 public:
  explicit Allocator(OpenCalls& open) : open_(open) {}

  grpc::CallbackServerContext* NewCallbackServerContext() override {
    auto* call = new CallContext(open_.socket_wait_);
    const std::lock_guard lock(open_.mutex_);
    open_.calls_.insert(call);
    ++open_.new_calls_;
    return call;
  }

  void Release(grpc::CallbackServerContext* context) override {
    std::unique_lock lock(open_.mutex_);
    open_.calls_.erase(&CallContext::Of(*context));
    lock.unlock();
    delete context;
  }

  // gRPC answers calls to unknown methods itself, with contexts of this kind.
  grpc::GenericCallbackServerContext* NewGenericCallbackServerContext() override {
    return new grpc::GenericCallbackServerContext();
  }
  void Release(grpc::GenericCallbackServerContext* context) override { delete context; }

 private:
  OpenCalls& open_;
};

std::unique_ptr<grpc::ContextAllocator> OpenCalls::NewAllocator() {
  return std::make_unique<Allocator>(*this);
}

int64_t OpenCalls::UpdateBacklog(Clock::duration socket_wait) {
  constexpr std::chrono::milliseconds kHeldUp(2);
  constexpr int64_t kMinBacklog = 8;  // Fewer are a thread that was off its core for a moment.
  socket_wait_ = socket_wait;
  const Clock::time_point now = Clock::now();
  const std::lock_guard lock(mutex_);
  const int64_t in_sockets =
      std::exchange(new_calls_, 0) * socket_wait / (now - std::exchange(last_update_, now));
  const int64_t held_up = in_sockets + std::ranges::count_if(calls_, [&](const CallContext* call) {
                            return call->is_waiting() && now - call->arrival() > kHeldUp;
                          });
  return held_up < kMinBacklog ? 0 : held_up;
}

bool OpenCalls::AnyInProgress() const {
  const Clock::time_point now = Clock::now();
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(calls_, [&](const CallContext* call) { return !call->IsStuck(now); });
}

void OpenCalls::CancelStuck() {
  const Clock::time_point now = Clock::now();
  std::vector<grpc_call*> stuck;
  std::map<std::string, int> peers;
  {
    const std::lock_guard lock(mutex_);
    for (CallContext* call : calls_) {
      if (!call->IsStuck(now)) continue;
      grpc_call_ref(stuck.emplace_back(call->c_call()));
      ++peers[call->peer()];
    }
  }
  // Outside the lock, since a cancelled call may be released on this very thread.
  for (grpc_call* call : stuck) {
    grpc_call_cancel_with_status(call, GRPC_STATUS_UNAVAILABLE,
                                 "the replies were not read, and the server needs their memory",
                                 nullptr);
    grpc_call_unref(call);
  }
  for (const auto& [peer, calls] : peers) {
    spdlog::warn("ended {} calls from {}, whose unread replies held memory that others need", calls,
                 peer);
  }
}

}  // namespace fenc
