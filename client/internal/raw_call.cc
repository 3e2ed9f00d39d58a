#include "client/internal/raw_call.h"

#include <cstdint>
#include <memory>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/infer.h"
#include "client/internal/errors.h"
#include "grpcpp/channel.h"
#include "grpcpp/generic/generic_stub.h"
#include "grpcpp/support/proto_buffer_reader.h"

namespace fenc::client::internal {
namespace {

struct UnaryCall {
  UnaryCall(const Endpoint& endpoint, const std::string& path, const grpc::ByteBuffer& request,
            absl::Time deadline, grpc::CompletionQueue* queue) {
    context.set_deadline(absl::ToChronoTime(deadline));
    endpoint.Authorize(context);
    reader = grpc::GenericStub(endpoint.channel()).PrepareUnaryCall(&context, path, request, queue);
    reader->StartCall();
  }

  grpc::ClientContext context;
  std::unique_ptr<grpc::GenericClientAsyncResponseReader> reader;
  grpc::ByteBuffer reply;
  grpc::Status status;
};

}  // namespace

std::string MethodPath(absl::string_view method) {
  return absl::StrCat("/inference.GRPCInferenceService/", method);
}

absl::StatusOr<grpc::Slice> Serialize(const google::protobuf::MessageLite& request) {
  const size_t size = request.ByteSizeLong();
  if (size > kMaxMessageBytes) {
    return Invalid("a request of %d bytes is over the protocol's 2 GiB; split the batch", size);
  }
  grpc::Slice bytes(size);
  // It returns only where the message ends, which `size` has told.
  std::ignore = request.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(bytes.begin()));
  return bytes;
}

absl::Status Parse(grpc::ByteBuffer& bytes, google::protobuf::MessageLite& reply) {
  grpc::ProtoBufferReader reader(&bytes);
  if (reader.status().ok() && reply.ParseFromZeroCopyStream(&reader)) return absl::OkStatus();
  return Invalid("it is no %s", reply.GetTypeName());
}

grpc::Status RawCall(const Endpoint& endpoint, const std::string& path,
                     const grpc::ByteBuffer& request, absl::Time deadline,
                     grpc::ByteBuffer& reply) {
  // Waiting on a queue of its own spares the call a hand-off between threads.
  grpc::CompletionQueue queue;
  UnaryCall call(endpoint, path, request, deadline, &queue);
  call.reader->Finish(&reply, &call.status, &call);
  void* tag = nullptr;
  bool ok = false;
  queue.Next(&tag, &ok);
  return call.status;
}

void StartRawCall(const Endpoint& endpoint, const std::string& path,
                  const grpc::ByteBuffer& request, absl::Time deadline, EventLoop& loop,
                  RawCallback done) {
  const auto call = std::make_shared<UnaryCall>(endpoint, path, request, deadline, loop.queue());
  call->reader->Finish(&call->reply, &call->status, loop.Tag([call, done = std::move(done)](bool) {
    done(call->status, call->reply);
  }));
}

}  // namespace fenc::client::internal
