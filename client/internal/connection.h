// The gRPC channel behind a Client: its settings, its deadlines and the wording of its failures.

#ifndef FENC_CLIENT_INTERNAL_CONNECTION_H_
#define FENC_CLIENT_INTERNAL_CONNECTION_H_

#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "absl/time/clock.h"
#include "absl/time/time.h"
#include "client/client.h"
#include "grpcpp/channel.h"
#include "proto/inference.grpc.pb.h"

namespace fenc::client {

class Client::Connection {
 public:
  using Stub = inference::GRPCInferenceService::Stub;

  template <typename Request, typename Response>
  using Method = grpc::Status (Stub::*)(grpc::ClientContext*, const Request&, Response*);

  explicit Connection(const ClientOptions& options);

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(Method<Request, Response> method, const Request& request,
                                const CallOptions& options) const {
    // gRPC aborts the process on a message that it cannot serialise.
    if (const size_t size = request.ByteSizeLong(); size > kMaxMessageBytes) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "a request of %d bytes is over the protocol's 2 GiB; split the batch", size));
    }
    const absl::Duration timeout = options.timeout.value_or(options_.timeout);
    grpc::ClientContext context;
    context.set_deadline(absl::ToChronoTime(absl::Now() + timeout));
    Response response;
    const grpc::Status status = (*stub_.*method)(&context, request, &response);
    if (!status.ok()) return CallError(status, timeout);
    return response;
  }

  // Blames the server for a reply that failed validation with `problem`.
  absl::Status MalformedReplyError(const absl::Status& problem) const;

 private:
  absl::Status CallError(const grpc::Status& status, absl::Duration timeout) const;

  ClientOptions options_;
  std::shared_ptr<grpc::Channel> channel_;
  std::unique_ptr<Stub> stub_;
};

}  // namespace fenc::client

#endif  // FENC_CLIENT_INTERNAL_CONNECTION_H_
