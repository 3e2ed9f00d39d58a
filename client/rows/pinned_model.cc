#include "client/rows/pinned_model.h"

#include <algorithm>
#include <utility>

#include <absl/time/clock.h>

#include "base/quote.h"
#include "base/status.h"
#include "base/text_offsets.h"

namespace fenc::client {

absl::StatusOr<frames::Schema> SchemaOf(const ModelDescription& description) {
  frames::Schema schema{.model = description.name};
  for (const TensorSpec& input : description.inputs)
    schema.inputs.push_back({input.name, input.type()});
  for (const TensorSpec& output : description.outputs)
    schema.outputs.push_back({output.name, output.type()});
  const auto plan = description.properties.find(kPlanProperty);
  if (plan != description.properties.end()) FENC_RETURN_IF_ERROR(schema.ReadPlan(plan->second));
  return schema;
}

absl::StatusOr<std::shared_ptr<const Described>> Described::Ask(const Client& client,
                                                                const ModelId& model,
                                                                const CallOptions& call) {
  auto described = std::make_shared<Described>();
  FENC_ASSIGN_OR_RETURN(described->description, client.Describe(model, call));
  FENC_ASSIGN_OR_RETURN(described->schema, SchemaOf(described->description));
  return described;
}

std::optional<std::string> Described::Property(const std::string& name) const {
  const auto found = description.properties.find(name);
  return found != description.properties.end() ? std::optional(found->second) : std::nullopt;
}

PinnedModel::PinnedModel(Client client, ModelId model, std::shared_ptr<const Described> described,
                         const Options& options)
    : client_(std::move(client)),
      described_(std::move(described)),
      options_(options),
      id_(std::move(model)),
      fingerprint_(described_->Property(kFingerprintProperty)) {}

absl::StatusOr<std::unique_ptr<PinnedModel>> PinnedModel::Open(const Client& client, ModelId model,
                                                               bool across_updates) {
  FENC_ASSIGN_OR_RETURN(const auto described, Described::Ask(client, model));
  if (described->description.versions.size() == 1)
    model.version = described->description.versions[0];
  return std::make_unique<PinnedModel>(client, std::move(model), described,
                                       Options{.across_updates = across_updates});
}

absl::StatusOr<InferResult> PinnedModel::Infer(InferRequest& request) const {
  request.ask_fingerprint = true;
  std::string change;
  bool was_updated = false;
  for (int tries = 0; tries < options_.tries; ++tries) {
    std::unique_lock lock(mutex_);
    request.model = id_;
    lock.unlock();
    CallOptions call;
    if (options_.deadline)
      call.timeout = std::max(*options_.deadline - absl::Now(), absl::Milliseconds(1));
    absl::StatusOr<InferResult> result = client_.Infer(request, call);
    if (absl::IsNotFound(result.status())) {
      change = result.status().message();
      continue;
    }
    if (!result.ok()) return result;
    lock.lock();
    if (!fingerprint_) fingerprint_ = result->fingerprint;
    // A server that gives no fingerprint has only its version to tell models apart.
    const bool other_version =
        fingerprint_->empty() && !id_.version.empty() && result->model.version != id_.version;
    if (result->fingerprint == *fingerprint_ && !other_version) {
      was_updated = !options_.across_updates && update_.value_or(result->update) != result->update;
      if (was_updated) continue;
      update_ = result->update;
      // Among several versions the server chooses, but only once.
      if (id_.version.empty()) id_.version = result->model.version;
      return result;
    }
    change = "a reply came from other files than the run began with";
  }
  if (was_updated) {
    return absl::AbortedError(absl::StrCat(
        "the tables of model ", Quote(request.model.name),
        " were updated during the run; if later rows may see later updates, pass --across-updates"
        " or across_updates=True; if not, run the model in process"));
  }
  return absl::AbortedError(
      absl::StrCat("model ", Quote(request.model.name), " changed during the run (", change,
                   "); run it again, once every replica serves the same files"));
}

absl::StatusOr<std::vector<Tensor>> PinnedModel::Run(const Block& block) const {
  InferRequest request{.borrowed_inputs = {block.inputs.begin(), block.inputs.end()},
                       .text_as_offsets = takes_offsets()};
  for (const frames::PortSchema& output : block.outputs) request.outputs.push_back({output.name});
  FENC_ASSIGN_OR_RETURN(const InferResult result, Infer(request));
  std::vector<Tensor> outputs;
  for (const RequestedOutput& wanted : request.outputs) {
    FENC_ASSIGN_OR_RETURN(Tensor output, result.Output(wanted.name));
    outputs.push_back(std::move(output));
  }
  return outputs;
}

bool PinnedModel::takes_offsets() const { return described_->Property(kTextOffsets).has_value(); }

void PinnedModel::RunShares(int count, absl::FunctionRef<void(Share)> work) const {
  if (options_.threads != nullptr) return options_.threads->Run(count, work);
  for (int i = 0; i < count; ++i) work({i, count});
}

}  // namespace fenc::client
