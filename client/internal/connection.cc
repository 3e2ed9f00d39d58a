#include "client/internal/connection.h"

#include <functional>
#include <iterator>
#include <optional>
#include <utility>

#include <absl/time/clock.h>

#include "base/quote.h"
#include "base/status.h"
#include "client/internal/callback_thread.h"
#include "client/internal/raw_call.h"
#include "client/internal/raw_stream.h"
#include "client/internal/retry.h"
#include "client/internal/wire.h"

namespace fenc::client {
namespace {

using internal::Endpoint;

absl::StatusOr<grpc::ByteBuffer> BytesOf(const google::protobuf::MessageLite& request) {
  FENC_ASSIGN_OR_RETURN(const grpc::Slice slice, internal::Serialize(request));
  return grpc::ByteBuffer(&slice, 1);
}

// Calls `done` on the callback thread. That is never at once, as a caller may hold a lock that its
// callback takes.
InferCallback OnCallbackThread(InferCallback done) {
  return [done = std::move(done)](absl::StatusOr<InferResult> result) mutable {
    internal::RunOnCallbackThread([done = std::move(done), result = std::move(result)]() mutable {
      done(std::move(result));
    });
  };
}

inference::ModelInferResponse& Unwrap(inference::ModelInferResponse& reply) { return reply; }

inference::ModelInferResponse& Unwrap(inference::ModelStreamInferResponse& reply) {
  return *reply.mutable_infer_response();
}

template <typename Reply>
absl::StatusOr<InferResult> ReadResult(const Endpoint& endpoint, grpc::ByteBuffer& bytes,
                                       const std::vector<RequestedOutput>& wanted) {
  Reply reply;
  const absl::Status parsed = internal::Parse(bytes, reply);
  if (!parsed.ok()) return endpoint.MalformedReplyError(parsed);
  absl::StatusOr<InferResult> result = internal::FromWire(std::move(Unwrap(reply)), wanted);
  if (!result.ok()) return endpoint.MalformedReplyError(result.status());
  return result;
}

}  // namespace

class Client::Connection::AsyncInfer : public std::enable_shared_from_this<AsyncInfer> {
 public:
  AsyncInfer(const Connection& connection, const grpc::ByteBuffer& request,
             std::vector<RequestedOutput> wanted, const RetryOptions& retry, absl::Duration timeout,
             InferCallback done)
      : connection_(connection.shared_from_this()),
        request_(request),
        wanted_(std::move(wanted)),
        timeout_(timeout),
        retries_(retry, absl::Now() + timeout),
        done_(std::move(done)) {}

  void Attempt() {
    endpoint_ = &connection_->Pick(endpoint_);
    internal::StartRawCall(*endpoint_, internal::MethodPath("ModelInfer"), request_,
                           retries_.deadline(),
                           std::bind_front(&AsyncInfer::OnReply, shared_from_this()));
  }

 private:
  void OnReply(const grpc::Status& status, grpc::ByteBuffer& reply) {
    if (status.ok()) {
      return done_(ReadResult<inference::ModelInferResponse>(*endpoint_, reply, wanted_));
    }
    const absl::Status error = endpoint_->CallError(status, timeout_);
    const std::optional<absl::Duration> delay = retries_.NextDelay(error, absl::Now());
    if (!delay) return done_(error);
    internal::RunOnCallbackThread([self = shared_from_this()] { self->Attempt(); }, *delay);
  }

  std::shared_ptr<const Connection> connection_;
  grpc::ByteBuffer request_;
  std::vector<RequestedOutput> wanted_;
  absl::Duration timeout_;
  internal::RetrySchedule retries_;
  InferCallback done_;
  const Endpoint* endpoint_ = nullptr;
};

Client::Connection::Connection(ClientOptions options,
                               const std::vector<internal::Address>& addresses,
                               const internal::Credentials& credentials)
    : options_(std::move(options)) {
  for (int i = 0; i < options_.connections; ++i) {
    for (const internal::Address& address : addresses) {
      endpoints_.emplace_back(address, internal::Balancing::kRoundRobin, credentials);
    }
  }
}

// gRPC's round_robin covers the addresses of one name, but takes no list of names or sockets.
const Endpoint& Client::Connection::Pick(const Endpoint* failed) const {
  if (endpoints_.size() == 1) return endpoints_.front();
  std::vector<const Endpoint*> best;
  std::pair<bool, Endpoint::Health> best_rank;
  for (const Endpoint& endpoint : endpoints_) {
    const Endpoint::Health health = endpoint.CheckHealth();
    const bool shunned = health == Endpoint::Health::kUnreachable ||
                         (failed != nullptr && failed->address() == endpoint.address());
    const std::pair rank(shunned, health);
    if (best.empty() || rank < best_rank) {
      best.clear();
      best_rank = rank;
    }
    if (rank == best_rank) best.push_back(&endpoint);
  }
  return *best[turn_++ % best.size()];
}

absl::StatusOr<const Endpoint*> Client::Connection::Call(const char* method, const Message& request,
                                                         Message& reply, const CallOptions& options,
                                                         const RetryOptions& retry) const {
  const absl::Duration timeout = options.timeout.value_or(options_.timeout);
  internal::RetrySchedule retries(retry, absl::Now() + timeout);
  FENC_ASSIGN_OR_RETURN(const grpc::ByteBuffer request_bytes, BytesOf(request));
  for (const Endpoint* endpoint = &Pick();; endpoint = &Pick(endpoint)) {
    grpc::ByteBuffer reply_bytes;
    const grpc::Status status = internal::RawCall(*endpoint, internal::MethodPath(method),
                                                  request_bytes, retries.deadline(), reply_bytes);
    if (status.ok()) {
      const absl::Status parsed = internal::Parse(reply_bytes, reply);
      if (!parsed.ok()) return endpoint->MalformedReplyError(parsed);
      return endpoint;
    }
    absl::Status error = endpoint->CallError(status, timeout);
    const std::optional<absl::Duration> delay = retries.NextDelay(error, absl::Now());
    if (!delay) return error;
    absl::SleepFor(*delay);
  }
}

absl::Status Client::Connection::CallOnlyServer(const char* method, const Message& request,
                                                Message& reply, const CallOptions& options) const {
  if (std::ssize(endpoints_) > options_.connections) {
    return Invalid("shared memory is registered with one server, but ", Quote(options_.address),
                   " lists several");
  }
  return Call(method, request, reply, options).status();
}

void Client::Connection::StartInfer(const InferRequest& request, InferCallback done,
                                    const CallOptions& options) const {
  done = OnCallbackThread(std::move(done));
  const absl::StatusOr<grpc::ByteBuffer> bytes = BytesOf(internal::ToWire(request));
  if (!bytes.ok()) return done(bytes.status());
  std::make_shared<AsyncInfer>(*this, *bytes, request.outputs,
                               internal::RetriesFor(request, options_.retry),
                               options.timeout.value_or(options_.timeout), std::move(done))
      ->Attempt();
}

InferStream Client::Connection::OpenStream(const CallOptions& options) const {
  const absl::Duration timeout = options.timeout.value_or(options_.timeout);
  const Endpoint* chosen = &Pick();
  // A stream cannot move, so it must not start on an address that turns out to be down.
  const absl::Time deadline = absl::Now() + timeout;
  for (size_t left = endpoints_.size() - 1;
       left > 0 && !chosen->Connect(deadline - absl::Now()).ok(); --left) {
    chosen = &Pick(chosen);
  }
  const std::shared_ptr<const Endpoint> endpoint(shared_from_this(), chosen);
  const auto stream = std::make_shared<internal::RawStream>(*chosen, timeout);

  return InferStream([endpoint, stream, timeout](const InferRequest& request, InferCallback done) {
    done = OnCallbackThread(std::move(done));
    const absl::StatusOr<grpc::ByteBuffer> bytes = BytesOf(internal::ToWire(request));
    if (!bytes.ok()) return done(bytes.status());
    stream->Send(
        *bytes, [endpoint, timeout, id = request.id, wanted = request.outputs,
                 done = std::move(done)](const grpc::Status& status, grpc::ByteBuffer& reply) {
          if (!status.ok()) return done(endpoint->CallError(status, timeout));
          auto result = ReadResult<inference::ModelStreamInferResponse>(*endpoint, reply, wanted);
          if (result.ok() && result->id != id) {
            result = endpoint->MalformedReplyError(
                Invalid("request ", Quote(id), " got the reply to ", Quote(result->id)));
          }
          done(std::move(result));
        });
  });
}

}  // namespace fenc::client
