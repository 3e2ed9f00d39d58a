#include "client/internal/raw_stream.h"

#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "absl/time/clock.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/wire_format_lite.h"
#include "grpcpp/alarm.h"
#include "grpcpp/channel.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/support/proto_buffer_reader.h"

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

// Kept alive by its pending operations. Callbacks run without the lock, so that they may send.
class RawStream::State : public std::enable_shared_from_this<State> {
 public:
  State(absl::Duration timeout, EventLoop& loop) : timeout_(timeout), loop_(loop) {}

  void Open(const Endpoint& endpoint) {
    const std::lock_guard lock(mutex_);
    endpoint.Authorize(context_);
    call_ = grpc::GenericStub(endpoint.channel())
                .PrepareCall(&context_, MethodPath("ModelStreamInfer"), loop_.queue());
    call_->StartCall(Then(&State::OnStarted));
  }

  void Send(const grpc::ByteBuffer& request, RawCallback done) {
    const std::lock_guard lock(mutex_);
    waiting_.push_back({absl::Now() + timeout_, std::move(done)});
    if (finished_) {
      loop_.RunAfter(absl::ZeroDuration(), [self = shared_from_this()] { self->FailWaiting(); });
      return;
    }
    unwritten_.push_back(request);
    WriteNext();
    WatchOldest();
  }

  void Close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    if (waiting_.empty()) context_.TryCancel();
  }

 private:
  struct Waiting {
    absl::Time deadline;
    RawCallback done;
  };

  void* Then(void (State::*handler)(bool)) {
    return loop_.Tag([self = shared_from_this(), handler](bool ok) { (*self.*handler)(ok); });
  }

  void OnStarted(bool ok) {
    OnWritten(ok);
    if (ok) {
      call_->Read(&reply_, Then(&State::OnRead));
    } else {
      Finish();
    }
  }

  // Needs the lock.
  void WriteNext() {
    if (!writable_ || unwritten_.empty()) return;
    writable_ = false;
    call_->Write(unwritten_.front(), Then(&State::OnWritten));
    unwritten_.pop_front();
  }

  void OnWritten(bool ok) {
    const std::lock_guard lock(mutex_);
    writable_ = ok && !finishing_;
    WriteNext();
  }

  void OnRead(bool ok) {
    if (!ok) return Finish();
    grpc::ByteBuffer reply;
    reply.Swap(&reply_);
    if (const RawCallback done = TakeOldest()) done(StatusOfReply(reply), reply);
    call_->Read(&reply_, Then(&State::OnRead));
  }

  RawCallback TakeOldest() {
    const std::lock_guard lock(mutex_);
    if (waiting_.empty()) {
      Abandon({grpc::StatusCode::INTERNAL, "the stream gave more replies than it got requests"});
    }
    if (abandoned_) return nullptr;
    RawCallback done = std::move(waiting_.front().done);
    waiting_.pop_front();
    if (closed_ && waiting_.empty()) context_.TryCancel();
    return done;
  }

  // Needs the lock. Deadlines only rise along the queue, so one alarm serves them all.
  void WatchOldest() {
    if (watching_ || finishing_ || waiting_.empty()) return;
    watching_ = true;
    alarm_.Set(loop_.queue(), absl::ToChronoTime(waiting_.front().deadline), Then(&State::OnAlarm));
  }

  void OnAlarm(bool /*expired*/) {
    const std::lock_guard lock(mutex_);
    watching_ = false;
    if (!waiting_.empty() && waiting_.front().deadline <= absl::Now()) {
      Abandon({grpc::StatusCode::DEADLINE_EXCEEDED, "the stream is now closed"});
    } else {
      WatchOldest();
    }
  }

  // Needs the lock.
  void Abandon(const grpc::Status& reason) {
    if (!abandoned_) abandoned_ = reason;
    context_.TryCancel();
  }

  void Finish() {
    const std::lock_guard lock(mutex_);
    finishing_ = true;
    writable_ = false;
    if (watching_) alarm_.Cancel();
    call_->Finish(&status_, Then(&State::OnFinished));
  }

  void OnFinished(bool /*ok*/) {
    {
      const std::lock_guard lock(mutex_);
      finished_ = true;
      unwritten_.clear();
      if (status_.ok()) status_ = {grpc::StatusCode::UNAVAILABLE, "the server ended the stream"};
      if (abandoned_) status_ = *abandoned_;
    }
    FailWaiting();
  }

  void FailWaiting() {
    std::unique_lock lock(mutex_);
    const std::deque<Waiting> failed = std::exchange(waiting_, {});
    lock.unlock();
    grpc::ByteBuffer none;
    for (const Waiting& request : failed) request.done(status_, none);
  }

  const absl::Duration timeout_;
  EventLoop& loop_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> call_;
  grpc::ByteBuffer reply_;  // Only the loop touches these two.
  grpc::Status status_;

  std::mutex mutex_;
  std::deque<grpc::ByteBuffer> unwritten_;
  std::deque<Waiting> waiting_;
  grpc::Alarm alarm_;
  std::optional<grpc::Status> abandoned_;  // Why this side ended the stream.
  bool writable_ = false;                  // gRPC takes one write at a time.
  bool watching_ = false;
  bool closed_ = false;
  bool finishing_ = false;
  bool finished_ = false;
};

RawStream::RawStream(const Endpoint& endpoint, absl::Duration timeout, EventLoop& loop)
    : state_(std::make_shared<State>(timeout, loop)) {
  state_->Open(endpoint);
}

RawStream::~RawStream() { state_->Close(); }

void RawStream::Send(const grpc::ByteBuffer& request, RawCallback done) {
  state_->Send(request, std::move(done));
}

}  // namespace fenc::client::internal
