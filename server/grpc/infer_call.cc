#include "server/grpc/infer_call.h"

#include <algorithm>
#include <utility>

#include "base/quote.h"
#include "base/status.h"

namespace fenc {
namespace {

class Inference final : public Request {
 public:
  Inference(std::unique_ptr<InferCall> call, const InferParts& parts)
      : call_(std::move(call)), parts_(parts) {
    waited = Clock::now() - arrival_;
  }

  const ServedModel& model() const { return *model_; }

  // Finishes the call if it names no model that is being served.
  bool FindModel() {
    const Pieces fragments = call_->Fragments();
    message_bytes_ = SizeOf(fragments);
    const absl::Status parsed = message_.Scan(fragments);
    const inference::ModelInferRequest& fields = message_.fields();
    reply_.fields.set_id(parsed.ok() ? fields.id() : "");
    auto found =
        parsed.ok() ? parts_.repository.Find(fields.model_name(), fields.model_version()) : parsed;
    if (!found.ok()) {
      // gRPC drops the message of a call that ends before it is handed over.
      absl::Status status = CheckClientWaits();
      status.Update(found.status());
      parts_.observer.RequestUnrouted(status.code());
      call_->Finish(status, reply_);
      return false;
    }
    model_ = *std::move(found);
    model_->observer->RequestArrived();
    return true;
  }

  absl::Status Check() {
    const RequestLimits& limits = parts_.admission.limits();
    FENC_RETURN_IF_ERROR(CheckClientWaits());
    FENC_RETURN_IF_ERROR(ParseWithinLimits());
    const auto reserve = [this](int64_t bytes) { return Reserve(bytes); };
    FENC_RETURN_IF_ERROR(Decode(message_, *model_, {parts_.regions, limits.request_bytes, reserve},
                                *this, decoded_));
    most_bytes = limits.reply_bytes + limits.intermediate_bytes;
    for (const auto& range : decoded_.shared_outputs) most_bytes += range ? range->size() : 0;
    FENC_RETURN_IF_ERROR(parts_.scheduler.Route(*this, model_->routes));
    FENC_RETURN_IF_ERROR(CheckOutputsFit(*this, decoded_));
    FENC_ASSIGN_OR_RETURN(Admission::Hold hold,
                          parts_.admission.Admit(*this, UnheldBytes(), reply_.holds));
    reply_.holds.push_back(std::move(hold));
    checked_ = Clock::now();
    if (decoded_.queue_timeout) queue_deadline_ = *checked_ + *decoded_.queue_timeout;
    // The last fifth is for the two trips over the network, and for a client that is busy too.
    if (call_->deadline() != Clock::time_point::max())
      ready_by = call_->deadline() - TimeLimit() / 5;
    return absl::OkStatus();
  }

  absl::Status CheckWanted() const override {
    if (Clock::now() > queue_deadline_)
      return absl::DeadlineExceededError("the request waited longer than its timeout parameter");
    return CheckClientWaits();
  }

  void Complete(Completion completion) override {
    absl::Status status;
    // What was read from a region that has shrunk is not what the client wrote.
    for (const SharedRange& range : decoded_.shared_inputs) status.Update(range.CheckIntact());
    status.Update(completion.outcome.status);
    // A reply that comes too late is a failure to its client, so it is counted as one.
    if (status.ok()) status = CheckClientWaits();
    if (status.ok()) {
      reply_.fields.set_model_name(model_->name);
      reply_.fields.set_model_version(model_->version);
      if (decoded_.wants_fingerprint)
        (*reply_.fields.mutable_parameters())[kFingerprint].set_string_param(model_->fingerprint);
      status = AddOutputs(*this, decoded_, std::move(completion.outputs), parts_.admission, reply_);
    }
    Report(status, completion);
    call_->Finish(status.ok() ? status : Annotate(status, "model ", Quote(model_->name)), reply_);
  }

 private:
  Clock::duration TimeLimit() const { return call_->deadline() - arrival_; }

  absl::Status CheckClientWaits() const {
    const Clock::time_point now = Clock::now();
    const bool cancelled = call_->IsCancelled();
    // A client cancels a call that passes its deadline. Its clock started before the server's did,
    // so the cancellation comes somewhat early.
    if (now > (cancelled ? arrival_ + TimeLimit() / 2 : call_->deadline()))
      return absl::DeadlineExceededError("the deadline passed before the reply was ready");
    return cancelled ? absl::CancelledError("the client cancelled") : absl::OkStatus();
  }

  absl::Status ParseWithinLimits() {
    const MessageCensus& census = message_.unparsed();
    if (census.parsed_bytes == 0) return absl::OkStatus();
    const int64_t limit = parts_.admission.limits().request_bytes;
    if (census.least_tensor_bytes > limit) {
      return absl::ResourceExhaustedError(absl::StrCat("its typed contents have ",
                                                       census.least_tensor_bytes,
                                                       " bytes; --max-request-bytes is ", limit));
    }
    FENC_RETURN_IF_ERROR(Reserve(census.parsed_bytes));
    return message_.ParseRest();
  }

  // For bytes that are about to be allocated.
  absl::Status Reserve(int64_t bytes) {
    FENC_ASSIGN_OR_RETURN(Admission::Hold hold,
                          parts_.admission.Reserve(UnheldBytes() + bytes, reply_.holds));
    reply_.holds.push_back(std::move(hold));
    return absl::OkStatus();
  }

  // The memory of the message and of what was decoded from it, less what is held for them already.
  int64_t UnheldBytes() const {
    int64_t bytes = message_bytes_ + message_.parsed_bytes();
    for (const HostBuffer& buffer : decoded_.buffers) bytes += buffer.size();
    for (const Admission::Hold& hold : reply_.holds) bytes -= *hold;
    return std::max<int64_t>(bytes, 0);
  }

  void Report(const absl::Status& status, const Completion& completion) const {
    const Clock::time_point now = Clock::now();
    RequestReport report{.code = status.code(),
                         .total = now - arrival_,
                         .rows = rows,
                         .batch_rows = completion.batch_rows};
    const std::optional<Clock::time_point> ends[] = {
        checked_, completion.started, completion.gathered, completion.computed,
        status.ok() ? std::optional(now) : std::nullopt};
    for (size_t i = 0; i < report.stages.size() && ends[i]; ++i)
      report.stages[i] = *ends[i] - (i == 0 ? arrival_ : *ends[i - 1]);
    if (completion.computed) report.device = binding->uses_gpu() ? Device::kCuda : Device::kCpu;
    if (!completion.outcome.unknown_keys.empty()) {
      report.keys = binding->keys_looked_up;
      report.unknown_keys = completion.outcome.unknown_keys;
    }
    model_->statistics.Add(report);
    model_->observer->RequestFinished(report);
  }

  const std::unique_ptr<InferCall> call_;
  const Clock::time_point arrival_ = call_->arrival();
  std::optional<Clock::time_point> checked_;
  Clock::time_point queue_deadline_ = Clock::time_point::max();
  const InferParts& parts_;
  int64_t message_bytes_ = 0;
  RequestMessage message_;
  std::shared_ptr<const ServedModel> model_;
  Decoded decoded_;
  Reply reply_;
};

}  // namespace

void StartInfer(std::unique_ptr<InferCall> call, const InferParts& parts) {
  auto inference = std::make_unique<Inference>(std::move(call), parts);
  if (!inference->FindModel()) return;
  if (absl::Status status = inference->Check(); !status.ok())
    return inference->Complete({{std::move(status)}});
  const Routes& routes = inference->model().routes;
  parts.scheduler.Submit(std::move(inference), routes);
}

}  // namespace fenc
