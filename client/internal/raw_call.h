// Calls with messages that are already serialised, so that sending one again copies nothing.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include <absl/status/status.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>
#include <google/protobuf/message_lite.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/slice.h>
#include <grpcpp/support/status.h>

#include "client/internal/endpoint.h"

namespace fenc::client::internal {

// `reply` holds a message only if `status` is OK.
using RawCallback = std::function<void(const grpc::Status& status, grpc::ByteBuffer& reply)>;

// gRPC's name for a method of the inference service, such as "ModelInfer".
std::string MethodPath(std::string_view method);

absl::StatusOr<grpc::Slice> Serialize(const google::protobuf::MessageLite& request);
absl::Status Parse(grpc::ByteBuffer& bytes, google::protobuf::MessageLite& reply);

grpc::Status RawCall(const Endpoint& endpoint, const std::string& path,
                     const grpc::ByteBuffer& request, absl::Time deadline, grpc::ByteBuffer& reply);

// Returns at once. `done` runs on any of gRPC's threads, and must not block.
void StartRawCall(const Endpoint& endpoint, const std::string& path,
                  const grpc::ByteBuffer& request, absl::Time deadline, RawCallback done);

}  // namespace fenc::client::internal
