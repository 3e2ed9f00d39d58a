// What the unary and the streaming inference calls share: gRPC's buffers, deadlines and statuses.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include <grpcpp/server_context.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/server_callback.h>

#include "server/grpc/infer_call.h"
#include "server/grpc/open_calls.h"

namespace fenc {

// Whether a call may go on.
using Authorise = std::function<absl::Status(const grpc::ServerContextBase&)>;

// The two libraries number their codes alike.
inline grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

// Empty if the call has none of that name.
inline std::string_view MetadataOf(const grpc::ServerContextBase& context, const char* key) {
  const auto found = context.client_metadata().find(key);
  if (found == context.client_metadata().end()) return "";
  return {found->second.data(), found->second.size()};
}

// An inference that holds on to the slices of its message. The context must last until Finish.
class GrpcInferCall : public InferCall {
 public:
  GrpcInferCall(CallContext& context, const grpc::ByteBuffer& request, Clock::time_point arrival);

  Pieces Fragments() const override;
  bool IsCancelled() const override { return context_.IsCancelled(); }
  CallerTrace trace() const override {
    return {"grpc", MetadataOf(context_, "traceparent"), MetadataOf(context_, "tracestate")};
  }

 protected:
  CallContext& context() const { return context_; }

 private:
  CallContext& context_;
  std::vector<grpc::Slice> slices_;
};

// With `as_field`, the reply is that field of an outer message.
grpc::ByteBuffer Serialise(const Reply& reply, std::optional<int> as_field = std::nullopt);

grpc::ServerUnaryReactor* StartUnaryInfer(CallContext& context, const grpc::ByteBuffer& request,
                                          grpc::ByteBuffer& response, const InferParts& parts);

}  // namespace fenc
