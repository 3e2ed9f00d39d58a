#include "client/client.h"

#include <utility>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "client/internal/address.h"
#include "client/internal/connection.h"
#include "client/internal/wire.h"

namespace fenc::client {
namespace {

template <typename Request>
Request RequestAbout(const ModelId& model) {
  Request request;
  request.set_name(model.name);
  request.set_version(model.version);
  return request;
}

}  // namespace

absl::StatusOr<Client> Client::Create(const ClientOptions& options) {
  if (absl::Status status = internal::CheckAddress(options.address); !status.ok()) return status;
  if (options.timeout <= absl::ZeroDuration()) {
    return absl::InvalidArgumentError(
        absl::StrCat("timeout ", absl::FormatDuration(options.timeout),
                     ": expected a positive duration; use absl::InfiniteDuration() for none"));
  }
  return Client(std::make_shared<Connection>(options));
}

Client::Client(std::shared_ptr<const Connection> connection) : connection_(std::move(connection)) {}

absl::StatusOr<bool> Client::Live(const CallOptions& options) const {
  const auto response = connection_->Call(&Connection::Stub::ServerLive, {}, options);
  if (!response.ok()) return response.status();
  return response->live();
}

absl::StatusOr<bool> Client::Ready(const CallOptions& options) const {
  const auto response = connection_->Call(&Connection::Stub::ServerReady, {}, options);
  if (!response.ok()) return response.status();
  return response->ready();
}

absl::StatusOr<bool> Client::ModelReady(const ModelId& model, const CallOptions& options) const {
  const auto response = connection_->Call(
      &Connection::Stub::ModelReady, RequestAbout<inference::ModelReadyRequest>(model), options);
  if (!response.ok()) return response.status();
  return response->ready();
}

absl::StatusOr<std::vector<ModelStatus>> Client::Models(const CallOptions& options) const {
  const auto response = connection_->Call(&Connection::Stub::RepositoryIndex, {}, options);
  if (!response.ok()) return response.status();
  return internal::FromWire(*response);
}

absl::StatusOr<ModelDescription> Client::Describe(const ModelId& model,
                                                  const CallOptions& options) const {
  const auto response =
      connection_->Call(&Connection::Stub::ModelMetadata,
                        RequestAbout<inference::ModelMetadataRequest>(model), options);
  if (!response.ok()) return response.status();
  absl::StatusOr<ModelDescription> description = internal::FromWire(*response);
  if (!description.ok()) return connection_->MalformedReplyError(description.status());
  return description;
}

absl::StatusOr<InferResult> Client::Infer(const InferRequest& request,
                                          const CallOptions& options) const {
  auto response =
      connection_->Call(&Connection::Stub::ModelInfer, internal::ToWire(request), options);
  if (!response.ok()) return response.status();
  absl::StatusOr<InferResult> result = internal::FromWire(*std::move(response));
  if (!result.ok()) return connection_->MalformedReplyError(result.status());
  for (const RequestedOutput& wanted : request.outputs) {
    const absl::StatusOr<Tensor> output = result->Output(wanted.name);
    if (!output.ok()) return connection_->MalformedReplyError(output.status());
  }
  return result;
}

}  // namespace fenc::client
