#include "client/internal/raw_call.h"

#include <cstdint>
#include <memory>
#include <tuple>
#include <utility>

#include <absl/strings/str_cat.h>
#include <absl/synchronization/notification.h>
#include <grpcpp/channel.h>
#include <grpcpp/generic/generic_stub_callback.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include "base/status.h"
#include "client/infer.h"

namespace fenc::client::internal {

std::string MethodPath(std::string_view method) {
  return absl::StrCat("/inference.GRPCInferenceService/", method);
}

absl::StatusOr<grpc::Slice> Serialize(const google::protobuf::MessageLite& request) {
  const size_t size = request.ByteSizeLong();
  if (size > kMaxMessageBytes) {
    return Invalid("a request of ", size, " bytes is over the protocol's 2 GiB; split the batch");
  }
  grpc::Slice bytes(size);
  // It returns only where the message ends, which `size` has told.
  std::ignore = request.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(bytes.begin()));
  return bytes;
}

absl::Status Parse(grpc::ByteBuffer& bytes, google::protobuf::MessageLite& reply) {
  grpc::ProtoBufferReader reader(&bytes);
  if (reader.status().ok() && reply.ParseFromZeroCopyStream(&reader)) return absl::OkStatus();
  return Invalid("it is no ", reply.GetTypeName());
}

grpc::Status RawCall(const Endpoint& endpoint, const std::string& path,
                     const grpc::ByteBuffer& request, absl::Time deadline,
                     grpc::ByteBuffer& reply) {
  absl::Notification finished;
  grpc::Status outcome;
  StartRawCall(endpoint, path, request, deadline,
               [&](const grpc::Status& status, grpc::ByteBuffer& bytes) {
                 outcome = status;
                 reply.Swap(&bytes);
                 finished.Notify();
               });
  finished.WaitForNotification();
  return outcome;
}

void StartRawCall(const Endpoint& endpoint, const std::string& path,
                  const grpc::ByteBuffer& request, absl::Time deadline, RawCallback done) {
  struct Call {
    grpc::ClientContext context;
    grpc::ByteBuffer request;
    grpc::ByteBuffer reply;
  };
  const auto call = std::make_shared<Call>();
  call->request = request;
  call->context.set_deadline(absl::ToChronoTime(deadline));
  endpoint.Authorize(call->context);
  grpc::GenericStubCallback(endpoint.channel())
      .UnaryCall(&call->context, path, {}, &call->request, &call->reply,
                 [call, done = std::move(done)](const grpc::Status& status) {
                   done(status, call->reply);
                 });
}

}  // namespace fenc::client::internal
