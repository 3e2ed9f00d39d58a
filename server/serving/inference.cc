#include "server/serving/inference.h"

#include <algorithm>
#include <utility>

#include "base/quote.h"
#include "base/status.h"

namespace fenc {
namespace {

class Inference final : public Request {
 public:
  Inference(std::unique_ptr<Exchange> exchange, const InferParts& parts)
      : exchange_(std::move(exchange)), parts_(parts) {
    waited = Clock::now() - arrival_;
  }

  const ServedModel& model() const { return *model_; }

  // Finishes the call if it names no model that is being served.
  bool FindModel() {
    const absl::StatusOr<ModelName> named = exchange_->ReadModelName();
    auto found = named.ok() ? parts_.repository.Find(named->name, named->version) : named.status();
    if (!found.ok()) {
      // A transport may drop the message of a call that ends before it is handed over.
      absl::Status status = CheckClientWaits();
      status.Update(found.status());
      parts_.observer.RequestUnrouted(status.code());
      Trace({.code = status.code(), .total = Clock::now() - arrival_}, {});
      exchange_->Finish(status, response_);
      return false;
    }
    model_ = *std::move(found);
    model_->observer->RequestArrived();
    return true;
  }

  absl::Status Check() {
    const RequestLimits& limits = parts_.admission.limits();
    FENC_RETURN_IF_ERROR(CheckClientWaits());
    const auto reserve = [this](int64_t bytes) { return Reserve(bytes); };
    RequestReader reader(*model_,
                         {parts_.regions, limits.request_bytes, reserve, limits.request_pixels},
                         *this, decoded_);
    FENC_RETURN_IF_ERROR(exchange_->Read(reader));
    FENC_RETURN_IF_ERROR(reader.Finish(limits.reply_bytes + limits.intermediate_bytes));
    FENC_ASSIGN_OR_RETURN(Admission::Hold hold,
                          parts_.admission.Admit(*this, UnheldBytes(), response_.holds));
    response_.holds.push_back(std::move(hold));
    checked_ = Clock::now();
    if (decoded_.queue_timeout) queue_deadline_ = *checked_ + *decoded_.queue_timeout;
    // The last fifth is for the two trips over the network, and for a client that is busy too.
    if (exchange_->deadline() != Clock::time_point::max())
      ready_by = exchange_->deadline() - TimeLimit() / 5;
    return absl::OkStatus();
  }

  absl::Status CheckWanted() const override {
    if (Clock::now() > queue_deadline_)
      return absl::DeadlineExceededError("the request waited longer than its timeout parameter");
    return CheckClientWaits();
  }

  absl::Status CheckRunning(Clock::time_point started) const override {
    FENC_RETURN_IF_ERROR(parts_.admission.CheckWork(Clock::now() - started));
    return CheckClientWaits();
  }

  absl::Status HoldWorkingMemory(int64_t total_bytes) override {
    if (total_bytes <= working_bytes_) return absl::OkStatus();
    FENC_RETURN_IF_ERROR(parts_.admission.CheckWorkingMemory(total_bytes));
    FENC_RETURN_IF_ERROR(Reserve(total_bytes - working_bytes_));
    working_bytes_ = total_bytes;
    return absl::OkStatus();
  }

  void Complete(Completion completion) override {
    absl::Status status;
    // What was read from a region that has shrunk is not what the client wrote.
    for (const SharedRange& range : decoded_.shared_inputs) status.Update(range.CheckIntact());
    status.Update(completion.outcome.status);
    // A reply that comes too late is a failure to its client, so it is counted as one.
    if (status.ok()) status = CheckClientWaits();
    if (status.ok()) {
      response_.model = model_.get();
      response_.with_fingerprint = decoded_.wants_fingerprint;
      const Snapshot* snapshot = completion.outcome.snapshot.get();
      response_.update = snapshot != nullptr ? snapshot->update : model_->plan().update;
      status = AddOutputs(*this, decoded_, completion, parts_.admission, response_);
    }
    if (status.ok()) status = exchange_->Encode(response_);
    Report(status, completion);
    exchange_->Finish(status.ok() ? status : Annotate(status, "model ", Quote(model_->name)),
                      response_);
  }

 private:
  Clock::duration TimeLimit() const { return exchange_->deadline() - arrival_; }

  absl::Status CheckClientWaits() const {
    const Clock::time_point now = Clock::now();
    const bool cancelled = exchange_->IsCancelled();
    // A client cancels a call that passes its deadline. Its clock started before the server's did,
    // so the cancellation comes somewhat early.
    if (now > (cancelled ? arrival_ + TimeLimit() / 2 : exchange_->deadline()))
      return absl::DeadlineExceededError("the deadline passed before the reply was ready");
    return cancelled ? absl::CancelledError("the client cancelled") : absl::OkStatus();
  }

  // For bytes that are about to be allocated.
  absl::Status Reserve(int64_t bytes) {
    FENC_ASSIGN_OR_RETURN(Admission::Hold hold,
                          parts_.admission.Reserve(UnheldBytes() + bytes, response_.holds));
    response_.holds.push_back(std::move(hold));
    return absl::OkStatus();
  }

  // The memory of the message and of what was decoded from it, less what is held for them already.
  int64_t UnheldBytes() const {
    int64_t bytes = exchange_->message_bytes();
    for (const HostBuffer& buffer : decoded_.buffers) bytes += buffer.size();
    for (const Admission::Hold& hold : response_.holds) bytes -= *hold;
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
    if (completion.computed) report.device = call().device();
    if (!completion.outcome.unknown_keys.empty()) {
      report.keys = call().binding().keys_looked_up;
      report.unknown_keys = completion.outcome.unknown_keys;
    }
    model_->statistics.Add(report);
    model_->observer->RequestFinished(report);
    Trace(report, completion);
  }

  void Trace(const RequestReport& report, const Completion& completion) const {
    if (parts_.tracer == nullptr) return;
    FinishedRequest finished{.caller = exchange_->trace(), .arrival = arrival_, .report = report};
    if (model_ != nullptr) {
      finished.model = model_->name;
      finished.version = model_->version;
    }
    if (completion.computed) finished.batch.emplace(*completion.started, *completion.computed);
    parts_.tracer->Record(finished);
  }

  const std::unique_ptr<Exchange> exchange_;
  const Clock::time_point arrival_ = exchange_->arrival();
  std::optional<Clock::time_point> checked_;
  Clock::time_point queue_deadline_ = Clock::time_point::max();
  int64_t working_bytes_ = 0;  // That have been held since it was admitted.
  const InferParts& parts_;
  std::shared_ptr<const ServedModel> model_;
  Decoded decoded_;
  Response response_;
};

}  // namespace

void StartInference(std::unique_ptr<Exchange> exchange, const InferParts& parts) {
  auto inference = std::make_unique<Inference>(std::move(exchange), parts);
  if (!inference->FindModel()) return;
  if (absl::Status status = inference->Check(); !status.ok())
    return inference->Complete({{std::move(status)}});
  const Clock::duration delay = inference->model().max_queue_delay;
  parts.scheduler.Submit(std::move(inference), delay);
}

}  // namespace fenc
