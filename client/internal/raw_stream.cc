#include "client/internal/raw_stream.h"

#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include <absl/time/clock.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>
#include <grpcpp/channel.h>
#include <grpcpp/generic/generic_stub_callback.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include "client/internal/callback_thread.h"

namespace fenc::client::internal {
namespace {

// Reads a ModelStreamInferResponse's error_message, and steps over its tensors without a copy.
grpc::Status StatusOfReply(grpc::ByteBuffer& reply) {
  using google::protobuf::internal::WireFormatLite;
  constexpr uint32_t kErrorTag =
      WireFormatLite::MakeTag(1, WireFormatLite::WIRETYPE_LENGTH_DELIMITED);
  grpc::ProtoBufferReader reader(&reply);
  google::protobuf::io::CodedInputStream fields(&reader);
  std::string error;
  while (const uint32_t tag = fields.ReadTag()) {
    if (tag == kErrorTag ? !WireFormatLite::ReadBytes(&fields, &error)
                         : !WireFormatLite::SkipField(&fields, tag)) {
      return {grpc::StatusCode::INTERNAL, "malformed reply on the stream"};
    }
  }
  return error.empty() ? grpc::Status::OK : grpc::Status(grpc::StatusCode::UNKNOWN, error);
}

}  // namespace

// It owns itself until gRPC has done with it. Callbacks run without the lock, so that they may
// send.
class RawStream::State : public grpc::ClientBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>,
                         public std::enable_shared_from_this<State> {
 public:
  explicit State(absl::Duration timeout) : timeout_(timeout) {}

  void Open(const Endpoint& endpoint) {
    self_ = shared_from_this();
    endpoint.Authorize(context_);
    grpc::GenericStubCallback(endpoint.channel())
        .PrepareBidiStreamingCall(&context_, MethodPath("ModelStreamInfer"), {}, this);
    AddHold();  // Send starts writes from outside gRPC's callbacks, until reading ends.
    StartRead(&reply_);
    StartCall();
  }

  void Send(const grpc::ByteBuffer& request, RawCallback done) {
    const std::lock_guard lock(mutex_);
    waiting_.push_back({absl::Now() + timeout_, std::move(done)});
    if (finished_) return FailWaiting();
    unwritten_.push_back(request);
    if (unwritten_.size() == 1 && reading_) StartWrite(&unwritten_.front());
    WatchOldest();
  }

  void Close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    if (waiting_.empty()) context_.TryCancel();
  }

  void OnWriteDone(bool ok) override {
    if (!ok) return;  // The request stays at the front, so no other write starts.
    const std::lock_guard lock(mutex_);
    unwritten_.pop_front();
    if (!unwritten_.empty()) StartWrite(&unwritten_.front());
  }

  void OnReadDone(bool ok) override {
    if (ok) {
      if (const RawCallback done = TakeOldest()) done(StatusOfReply(reply_), reply_);
      reply_.Clear();
      return StartRead(&reply_);
    }
    std::unique_lock lock(mutex_);
    reading_ = false;
    lock.unlock();
    RemoveHold();
  }

  void OnDone(const grpc::Status& status) override {
    const std::shared_ptr<State> self = std::move(self_);
    const std::lock_guard lock(mutex_);
    if (!failure_) {
      failure_ =
          status.ok() ? grpc::Status(grpc::UNAVAILABLE, "the server ended the stream") : status;
    }
    finished_ = true;
    unwritten_.clear();
    FailWaiting();
  }

 private:
  struct Waiting {
    absl::Time deadline;
    RawCallback done;
  };

  RawCallback TakeOldest() {
    const std::lock_guard lock(mutex_);
    if (waiting_.empty())
      Abandon({grpc::INTERNAL, "the stream gave more replies than it got requests"});
    if (failure_) return nullptr;
    RawCallback done = std::move(waiting_.front().done);
    waiting_.pop_front();
    if (closed_ && waiting_.empty()) context_.TryCancel();
    return done;
  }

  void OnAlarm() {
    const std::lock_guard lock(mutex_);
    watching_ = false;
    if (!waiting_.empty() && waiting_.front().deadline <= absl::Now()) {
      Abandon({grpc::DEADLINE_EXCEEDED, "the stream is now closed"});
    }
    WatchOldest();
  }

  // These three need the lock.

  // Deadlines only rise along the queue, so one alarm serves them all.
  void WatchOldest() {
    if (watching_ || failure_ || waiting_.empty()) return;
    watching_ = true;
    RunOnCallbackThread(
        [weak = weak_from_this()] {
          if (const std::shared_ptr<State> self = weak.lock()) self->OnAlarm();
        },
        // So that the alarm of a stream with no timeout is freed at some time.
        std::min(waiting_.front().deadline - absl::Now(), absl::Minutes(1)));
  }

  void Abandon(const grpc::Status& reason) {
    if (!failure_) failure_ = reason;
    context_.TryCancel();
  }

  void FailWaiting() {
    RunOnCallbackThread([failed = std::exchange(waiting_, {}), failure = *failure_] {
      grpc::ByteBuffer none;
      for (const Waiting& request : failed) request.done(failure, none);
    });
  }

  const absl::Duration timeout_;
  std::shared_ptr<State> self_;
  grpc::ClientContext context_;
  grpc::ByteBuffer reply_;

  std::mutex mutex_;
  std::deque<grpc::ByteBuffer> unwritten_;  // gRPC takes one write at a time, which is the first.
  std::deque<Waiting> waiting_;
  std::optional<grpc::Status> failure_;  // Why the stream ends, once that is known.
  bool reading_ = true;
  bool watching_ = false;
  bool closed_ = false;
  bool finished_ = false;
};

RawStream::RawStream(const Endpoint& endpoint, absl::Duration timeout)
    : state_(std::make_shared<State>(timeout)) {
  state_->Open(endpoint);
}

RawStream::~RawStream() { state_->Close(); }

void RawStream::Send(const grpc::ByteBuffer& request, RawCallback done) {
  state_->Send(request, std::move(done));
}

}  // namespace fenc::client::internal
