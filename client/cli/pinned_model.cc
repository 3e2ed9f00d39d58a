#include "client/cli/pinned_model.h"

#include <utility>

#include <absl/strings/str_format.h>

#include "base/status.h"

namespace fenc::client {

PinnedModel::PinnedModel(Client client, ModelId id, ModelDescription description)
    : client_(std::move(client)), id_(std::move(id)), description_(std::move(description)) {
  if (description_.versions.size() == 1) id_.version = description_.versions[0];
  const auto fingerprint = description_.properties.find(kFingerprintProperty);
  if (fingerprint != description_.properties.end()) fingerprint_ = fingerprint->second;
}

absl::StatusOr<PinnedModel> PinnedModel::Open(const Client& client, const ModelId& model) {
  FENC_ASSIGN_OR_RETURN(ModelDescription description, client.Describe(model));
  return PinnedModel(client, model, std::move(description));
}

absl::StatusOr<InferResult> PinnedModel::Infer(InferRequest& request) {
  const auto changed = [&](std::string_view how) {
    return absl::AbortedError(absl::StrFormat(
        R"(model "%s" changed during the run (%s); run the command again, once every replica )"
        "serves the same files",
        id_.name, how));
  };
  request.model = id_;
  request.ask_fingerprint = true;
  absl::StatusOr<InferResult> result = client_.Infer(request);
  if (absl::IsNotFound(result.status())) return changed(result.status().message());
  if (!result.ok()) return result;
  if (!fingerprint_) fingerprint_ = result->fingerprint;
  if (result->fingerprint != *fingerprint_) {
    return changed("a reply came from other files than the run began with");
  }
  // Among several versions the server chooses, but only once.
  if (id_.version.empty()) id_.version = result->model.version;
  return result;
}

}  // namespace fenc::client
