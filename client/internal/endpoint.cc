#include "client/internal/endpoint.h"

#include <utility>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/time/clock.h>
#include <grpc/grpc.h>
#include <grpcpp/client_context.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/support/channel_arguments.h>

#include "client/infer.h"

namespace fenc::client::internal {
namespace {

// By default gRPC takes up to two minutes to try a server again, and 30 s to look its name up
// again. A rolling restart would have stopped the other replicas by then.
constexpr int kFirstReconnectMilliseconds = 100;
constexpr int kRediscoveryMilliseconds = 500;

std::shared_ptr<grpc::Channel> OpenChannel(const std::string& target, Balancing balancing,
                                           const Credentials& credentials) {
  grpc::ChannelArguments arguments;
  // The default of 4 MiB is less than one batch of images.
  arguments.SetMaxReceiveMessageSize(static_cast<int>(kMaxMessageBytes));
  // Otherwise an http_proxy meant for downloads also captures calls to 127.0.0.1.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  // Otherwise all channels to one address share a connection.
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, kFirstReconnectMilliseconds);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, kRediscoveryMilliseconds);
  arguments.SetInt(GRPC_ARG_DNS_MIN_TIME_BETWEEN_RESOLUTIONS_MS, kRediscoveryMilliseconds);
  if (balancing == Balancing::kRoundRobin) arguments.SetLoadBalancingPolicyName("round_robin");
  if (!credentials.tls.server_name.empty()) {
    arguments.SetSslTargetNameOverride(credentials.tls.server_name);
  } else if (UsesTls(credentials.tls) && target.starts_with("unix:")) {
    // No certificate names a socket's path.
    arguments.SetSslTargetNameOverride("localhost");
  }
  return grpc::CreateCustomChannel(target, credentials.channel, arguments);
}

}  // namespace

Endpoint::Endpoint(const Address& address, Balancing balancing, Credentials credentials)
    : address_(address.text),
      credentials_(std::move(credentials)),
      channel_(OpenChannel(address.target, balancing, credentials_)) {}

// gRPC's call credentials would be dropped on a plaintext channel, such as one inside a mesh.
void Endpoint::Authorize(grpc::ClientContext& call) const {
  if (credentials_.token == nullptr) return;
  call.AddMetadata("authorization", "Bearer " + credentials_.token->Current());
}

Endpoint::Health Endpoint::CheckHealth() const {
  const grpc_connectivity_state state = channel_->GetState(/*try_to_connect=*/true);
  if (state == GRPC_CHANNEL_READY) return Health::kConnected;
  return state == GRPC_CHANNEL_TRANSIENT_FAILURE ? Health::kUnreachable : Health::kConnecting;
}

absl::Status Endpoint::Connect(absl::Duration timeout) const {
  const auto deadline = absl::ToChronoTime(absl::Now() + timeout);
  while (true) {
    const grpc_connectivity_state state = channel_->GetState(/*try_to_connect=*/true);
    if (state == GRPC_CHANNEL_READY) return absl::OkStatus();
    if (state == GRPC_CHANNEL_TRANSIENT_FAILURE || !channel_->WaitForStateChange(state, deadline)) {
      return CallError({grpc::StatusCode::UNAVAILABLE, "failed to connect"}, timeout);
    }
  }
}

absl::Status Endpoint::MalformedReplyError(const absl::Status& problem) const {
  return absl::InternalError(
      absl::StrCat("malformed reply from ", address_, ": ", problem.message()));
}

absl::Status Endpoint::CallError(const grpc::Status& status, absl::Duration timeout) const {
  // The two libraries number their codes alike.
  const auto code = static_cast<absl::StatusCode>(status.error_code());
  const std::string message = status.error_message();

  if (code == absl::StatusCode::kDeadlineExceeded) {
    return {code, absl::StrFormat("no result from %s within %s (%s)", address_,
                                  absl::FormatDuration(timeout), message)};
  }
  // A gRPC server cancels the calls that arrive as it shuts down. This side never cancels a call
  // that somebody awaits, so the code can mean nothing else.
  if (code == absl::StatusCode::kCancelled) {
    return absl::UnavailableError(absl::StrFormat(
        "the server at %s dropped the call, as one does when it stops (%s)", address_, message));
  }
  if (code == absl::StatusCode::kUnavailable) {
    // A healthy server also answers UNAVAILABLE, for a model that is not ready.
    if (channel_->GetState(/*try_to_connect=*/false) == GRPC_CHANNEL_READY) {
      return {code, absl::StrFormat("%s (server %s)", message, address_)};
    }
    return {code, absl::StrFormat("cannot reach %s (%s); %s", address_, message,
                                  ConnectionAdvice(credentials_.tls, message))};
  }
  if (code == absl::StatusCode::kUnauthenticated) {
    const char* cause = credentials_.token ? "refused the token" : "needs a token";
    return {code, absl::StrFormat("the server at %s %s (%s)", address_, cause, message)};
  }
  if (code == absl::StatusCode::kUnimplemented && !message.empty()) {
    return {code,
            absl::StrFormat("the server at %s does not offer this call: %s", address_, message)};
  }
  if (message.empty()) {
    return {code, absl::StrCat("the server at ", address_, " answered ",
                               absl::StatusCodeToString(code), " and gave no reason")};
  }
  return {code, message};
}

}  // namespace fenc::client::internal
