#include "server/grpc/infer_stream.h"

#include <algorithm>
#include <deque>
#include <mutex>

#include <absl/strings/str_cat.h>

#include "base/quote.h"

namespace fenc {
namespace {

// A stream is not read while this much of it is unanswered, so a client that does not read its
// replies is held back by flow control.
constexpr size_t kMaxUnanswered = 256;
constexpr size_t kMaxUnansweredBytes = 64 << 20;

grpc::ByteBuffer SerialiseError(const absl::Status& status, const std::string& id) {
  inference::ModelStreamInferResponse response;
  // Python's callback is given the text alone.
  response.set_error_message(
      absl::StrCat(id.empty() ? "" : absl::StrCat("request ", Quote(id), ": "), status.message()));
  response.mutable_infer_response()->set_id(id);
  const grpc::Slice slice(response.SerializeAsString());
  return {&slice, 1};
}

bool WantsErrorsAsStatus(const grpc::CallbackServerContext& context) {
  const auto found = context.client_metadata().find("triton_grpc_error");
  return found != context.client_metadata().end() && found->second == "true";
}

class InferStream final : public StreamReactor, public OpenStreams::Stream {
 public:
  InferStream(CallContext& context, const InferParts& parts, OpenStreams& open,
              const Authorise& authorise)
      : context_(context),
        parts_(parts),
        open_(open),
        authorise_(authorise),
        errors_end_it_(WantsErrorsAsStatus(context)) {
    context.StartHandling();
    if (const absl::Status allowed = authorise_(context); !allowed.ok())
      after_answers_ = ToGrpc(allowed);
    if (wants_more()) open_.Add(*this);
    Advance(std::unique_lock(mutex_));
  }

  void Close(const absl::Status& why) override {
    std::unique_lock lock(mutex_);
    if (!after_answers_) after_answers_ = ToGrpc(why);
    Advance(std::move(lock));
  }

  void OnReadDone(bool ok) override {
    // A token may have been withdrawn since the stream was opened.
    if (const absl::Status allowed = authorise_(context_); ok && !allowed.ok()) Close(allowed);
    std::unique_lock lock(mutex_);
    if (ok && wants_more()) {
      Answer& answer = answers_.emplace_back();
      answer.bytes = request_.Length();
      bytes_ += answer.bytes;
      auto call = std::make_unique<Call>(*this, answer);
      request_.Clear();
      // The read still counts as open, so that requests reach the queue in their order.
      lock.unlock();
      StartInfer(std::move(call), parts_);
      lock.lock();
    }
    reading_ = false;
    if (!ok && !after_answers_) after_answers_ = grpc::Status::OK;
    Advance(std::move(lock));
  }

  void OnWriteDone(bool ok) override {
    std::unique_lock lock(mutex_);
    writing_ = false;
    context_.EndSending();
    if (!ok && !ending_) ending_ = grpc::Status::CANCELLED;
    DropFirst();
    Advance(std::move(lock));
  }

  void OnDone() override {
    open_.Remove(*this);
    delete this;
  }

 private:
  struct Answer {
    std::optional<grpc::ByteBuffer> message;  // Once the request has finished.
    absl::Status status;
    size_t bytes = 0;
  };

  class Call final : public GrpcInferCall {
   public:
    Call(InferStream& stream, Answer& answer)
        : GrpcInferCall(stream.context_, stream.request_, Clock::now()),
          stream_(stream),
          answer_(answer) {}

    void Finish(const absl::Status& status, Reply& reply) override {
      (*reply.fields.mutable_parameters())["triton_final_response"].set_bool_param(true);
      const grpc::ByteBuffer message =
          status.ok()
              ? Serialise(reply, inference::ModelStreamInferResponse::kInferResponseFieldNumber)
              : SerialiseError(status, reply.fields.id());
      std::unique_lock lock(stream_.mutex_);
      answer_.message = message;
      answer_.status = status;
      answer_.bytes += message.Length();
      stream_.bytes_ += message.Length();
      stream_.Advance(std::move(lock));
    }

   private:
    InferStream& stream_;
    Answer& answer_;
  };

  bool wants_more() const { return !after_answers_ && !ending_; }
  bool FirstIsReady() const { return !writing_ && !answers_.empty() && answers_.front().message; }

  // When memory is short a stream has one request at a time, and leaves the rest for other calls.
  bool HasRoom() const {
    return answers_.empty() || (answers_.size() < kMaxUnanswered && bytes_ < kMaxUnansweredBytes &&
                                !parts_.admission.IsCrowded());
  }

  void DropFirst() {
    bytes_ -= answers_.front().bytes;
    answers_.pop_front();
  }

  // Starts whatever can start. gRPC never runs a reaction from inside these calls, so the lock may
  // be held, which keeps a read from being started after the call has been finished.
  void Advance(std::unique_lock<std::mutex> lock) {
    if (!ending_ && FirstIsReady() && errors_end_it_ && !answers_.front().status.ok())
      ending_ = ToGrpc(answers_.front().status);
    while (ending_ && FirstIsReady()) DropFirst();
    if (FirstIsReady()) {
      writing_ = true;
      context_.StartSending(static_cast<int64_t>(answers_.front().message->Length()));
      StartWrite(&*answers_.front().message);
    }
    if (wants_more() && !reading_ && HasRoom()) {
      reading_ = true;
      StartRead(&request_);
    }
    if (wants_more() || !answers_.empty() || std::exchange(finished_, true)) return;
    const grpc::Status status = ending_ ? *ending_ : *after_answers_;
    context_.StartSending(0);
    lock.unlock();  // OnDone may follow at once, on any thread.
    Finish(status);
  }

  CallContext& context_;
  const InferParts& parts_;
  OpenStreams& open_;
  const Authorise& authorise_;
  const bool errors_end_it_;
  grpc::ByteBuffer request_;

  std::mutex mutex_;
  std::deque<Answer> answers_;  // Of the requests that have been read and not yet answered.
  size_t bytes_ = 0;
  bool reading_ = false;
  bool writing_ = false;
  bool finished_ = false;
  std::optional<grpc::Status> after_answers_;  // Nothing more is read.
  std::optional<grpc::Status> ending_;         // Nothing more is read or written.
};

}  // namespace

StreamReactor* StartInferStream(CallContext& context, const InferParts& parts, OpenStreams& open,
                                const Authorise& authorise) {
  return new InferStream(context, parts, open, authorise);
}

}  // namespace fenc
