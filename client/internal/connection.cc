#include "client/internal/connection.h"

#include <string>

#include "absl/strings/str_cat.h"
#include "grpcpp/create_channel.h"
#include "grpcpp/security/credentials.h"
#include "grpcpp/support/channel_arguments.h"

namespace fenc::client {
namespace {

std::shared_ptr<grpc::Channel> OpenChannel(const std::string& address) {
  grpc::ChannelArguments arguments;
  // The default of 4 MiB is less than one batch of images.
  arguments.SetMaxReceiveMessageSize(static_cast<int>(kMaxMessageBytes));
  // Otherwise an http_proxy meant for downloads also captures calls to 127.0.0.1.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // The scheme keeps a host named like one, such as "unix", a host.
  return grpc::CreateCustomChannel(absl::StrCat("dns:///", address),
                                   grpc::InsecureChannelCredentials(), arguments);
}

}  // namespace

Client::Connection::Connection(const ClientOptions& options)
    : options_(options),
      channel_(OpenChannel(options.address)),
      stub_(inference::GRPCInferenceService::NewStub(channel_)) {}

absl::Status Client::Connection::MalformedReplyError(const absl::Status& problem) const {
  return absl::InternalError(
      absl::StrCat("malformed reply from ", options_.address, ": ", problem.message()));
}

absl::Status Client::Connection::CallError(const grpc::Status& status,
                                           absl::Duration timeout) const {
  // The two libraries number their codes alike.
  const auto code = static_cast<absl::StatusCode>(status.error_code());
  const std::string& address = options_.address;
  const std::string message = status.error_message();

  if (code == absl::StatusCode::kDeadlineExceeded) {
    return {code, absl::StrFormat("no result from %s within %s (%s)", address,
                                  absl::FormatDuration(timeout), message)};
  }
  if (code == absl::StatusCode::kUnavailable) {
    // A healthy server also answers UNAVAILABLE, for a model that is not ready.
    if (channel_->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_READY) {
      return {code, absl::StrFormat("%s (server %s)", message, address)};
    }
    return {code, absl::StrFormat("cannot reach %s (%s); check that the server is running and "
                                  "that this is its gRPC port",
                                  address, message)};
  }
  if (code == absl::StatusCode::kUnimplemented && !message.empty()) {
    return {code,
            absl::StrFormat("the server at %s does not offer this call: %s", address, message)};
  }
  if (message.empty()) {
    return {code, absl::StrCat("the server at ", address, " answered ",
                               absl::StatusCodeToString(code), " and gave no reason")};
  }
  return {code, message};
}

}  // namespace fenc::client
