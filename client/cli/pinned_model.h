// Calls a model, and makes sure that the one which was described gives every answer.
#pragma once

#include <optional>
#include <string>

#include <absl/status/statusor.h>

#include "client/client.h"

namespace fenc::client {

class PinnedModel {
 public:
  static absl::StatusOr<PinnedModel> Open(const Client& client, const ModelId& model);

  const ModelDescription& description() const { return description_; }

  // Sets the request's model. Fails if that version is gone, if its files have been replaced, or if
  // the call went to a replica that has other files.
  absl::StatusOr<InferResult> Infer(InferRequest& request);

 private:
  PinnedModel(Client client, ModelId id, ModelDescription description);

  Client client_;
  ModelId id_;
  ModelDescription description_;
  std::optional<std::string> fingerprint_;  // From the description, or else the first reply.
};

}  // namespace fenc::client
