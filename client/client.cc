#include "client/client.h"

#include <utility>

#include "base/status.h"
#include "client/internal/address.h"
#include "client/internal/connection.h"
#include "client/internal/credentials.h"
#include "client/internal/retry.h"
#include "client/internal/wire.h"

namespace fenc::client {
namespace {

constexpr int kMaxConnections = 1024;

template <typename Request>
Request RequestAbout(const ModelId& model) {
  Request request;
  request.set_name(model.name);
  request.set_version(model.version);
  return request;
}

absl::Status CheckLimits(const ClientOptions& options) {
  if (options.timeout <= absl::ZeroDuration()) {
    return Invalid("timeout ", absl::FormatDuration(options.timeout),
                   ": expected a positive duration; use absl::InfiniteDuration() for none");
  }
  if (options.connections < 1 || options.connections > kMaxConnections) {
    return Invalid("connections ", options.connections, ": expected 1 to ", kMaxConnections);
  }
  const RetryOptions& retry = options.retry;
  if (retry.max_attempts < 1) {
    return Invalid("max_attempts ", retry.max_attempts,
                   ": expected 1 or more; 1 turns retries off");
  }
  if (retry.initial_backoff <= absl::ZeroDuration() || retry.max_backoff < retry.initial_backoff) {
    return Invalid("backoff from ", absl::FormatDuration(retry.initial_backoff), " to ",
                   absl::FormatDuration(retry.max_backoff),
                   ": expected 0 < initial_backoff <= max_backoff");
  }
  return absl::OkStatus();
}

using Future = std::future<absl::StatusOr<InferResult>>;

// A callback that makes `future` ready.
InferCallback Fulfilling(Future& future) {
  const auto promise = std::make_shared<std::promise<absl::StatusOr<InferResult>>>();
  future = promise->get_future();
  return [promise](absl::StatusOr<InferResult> result) { promise->set_value(std::move(result)); };
}

}  // namespace

absl::StatusOr<Client> Client::Create(const ClientOptions& options) {
  FENC_ASSIGN_OR_RETURN(const auto addresses, internal::ParseAddresses(options.address));
  FENC_RETURN_IF_ERROR(CheckLimits(options));
  FENC_ASSIGN_OR_RETURN(ClientOptions resolved, internal::WithPipedTokenRead(options));
  FENC_ASSIGN_OR_RETURN(const auto credentials, internal::LoadCredentials(resolved));
  return Client(std::make_shared<Connection>(std::move(resolved), addresses, credentials));
}

Client::Client(std::shared_ptr<const Connection> connection) : connection_(std::move(connection)) {}

const ClientOptions& Client::options() const { return connection_->options(); }

absl::StatusOr<bool> Client::Live(const CallOptions& options) const {
  inference::ServerLiveResponse reply;
  FENC_RETURN_IF_ERROR(
      connection_->Call("ServerLive", inference::ServerLiveRequest(), reply, options).status());
  return reply.live();
}

absl::StatusOr<bool> Client::Ready(const CallOptions& options) const {
  const inference::ServerReadyRequest request;
  inference::ServerReadyResponse reply;
  FENC_RETURN_IF_ERROR(connection_->Call("ServerReady", request, reply, options).status());
  return reply.ready();
}

absl::StatusOr<bool> Client::ModelReady(const ModelId& model, const CallOptions& options) const {
  const auto request = RequestAbout<inference::ModelReadyRequest>(model);
  inference::ModelReadyResponse reply;
  FENC_RETURN_IF_ERROR(connection_->Call("ModelReady", request, reply, options).status());
  return reply.ready();
}

absl::StatusOr<std::vector<ModelStatus>> Client::Models(const CallOptions& options) const {
  const inference::RepositoryIndexRequest request;
  inference::RepositoryIndexResponse reply;
  FENC_RETURN_IF_ERROR(connection_->Call("RepositoryIndex", request, reply, options).status());
  return internal::FromWire(reply);
}

absl::StatusOr<ModelDescription> Client::Describe(const ModelId& model,
                                                  const CallOptions& options) const {
  const auto request = RequestAbout<inference::ModelMetadataRequest>(model);
  inference::ModelMetadataResponse reply;
  FENC_ASSIGN_OR_RETURN(const auto* server,
                        connection_->Call("ModelMetadata", request, reply, options));
  absl::StatusOr<ModelDescription> description = internal::FromWire(reply);
  if (!description.ok()) return server->MalformedReplyError(description.status());
  return description;
}

absl::StatusOr<InferResult> Client::Infer(const InferRequest& request,
                                          const CallOptions& options) const {
  inference::ModelInferResponse reply;
  FENC_ASSIGN_OR_RETURN(
      const auto* server,
      connection_->Call("ModelInfer", internal::ToWire(request), reply, options,
                        internal::RetriesFor(request, connection_->options().retry)));
  absl::StatusOr<InferResult> result = internal::FromWire(std::move(reply), request.outputs);
  if (!result.ok()) return server->MalformedReplyError(result.status());
  return result;
}

void Client::InferAsync(const InferRequest& request, InferCallback done,
                        const CallOptions& options) const {
  connection_->StartInfer(request, std::move(done), options);
}

Future Client::InferAsync(const InferRequest& request, const CallOptions& options) const {
  Future future;
  InferAsync(request, Fulfilling(future), options);
  return future;
}

InferStream Client::OpenStream(const CallOptions& options) const {
  return connection_->OpenStream(options);
}

Future InferStream::Infer(const InferRequest& request) const {
  Future future;
  Infer(request, Fulfilling(future));
  return future;
}

absl::StatusOr<std::vector<ModelStatistics>> Client::Statistics(const ModelId& model,
                                                                const CallOptions& options) const {
  const auto request = RequestAbout<inference::ModelStatisticsRequest>(model);
  inference::ModelStatisticsResponse reply;
  FENC_RETURN_IF_ERROR(connection_->Call("ModelStatistics", request, reply, options).status());
  return internal::FromWire(reply);
}

}  // namespace fenc::client
