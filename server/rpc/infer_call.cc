#include "server/rpc/infer_call.h"

#include <utility>

#include "kernels/core/status_macros.h"
#include "server/graph/quote.h"

namespace fenc {
namespace {

class Inference final : public Request {
 public:
  Inference(std::unique_ptr<InferCall> call, const InferParts& parts)
      : call_(std::move(call)), parts_(parts) {}

  const Model& model() const { return *model_; }

  // Finishes the call if it names no model that is being served.
  bool FindModel() {
    const Pieces fragments = call_->Fragments();
    message_bytes_ = SizeOf(fragments);
    const absl::Status parsed = message_.Parse(fragments);
    const inference::ModelInferRequest& fields = message_.fields();
    reply_.fields.set_id(parsed.ok() ? fields.id() : "");
    auto found =
        parsed.ok() ? parts_.repository.Find(fields.model_name(), fields.model_version()) : parsed;
    if (!found.ok()) {
      parts_.observer.RequestUnrouted(found.status().code());
      call_->Finish(found.status(), reply_);
      return false;
    }
    model_ = *std::move(found);
    model_->observer->RequestArrived();
    return true;
  }

  absl::Status Check() {
    const RequestLimits& limits = parts_.admission.limits();
    FENC_RETURN_IF_ERROR(
        Decode(message_, *model_, {parts_.regions, limits.request_bytes}, *this, decoded_));
    most_bytes = limits.reply_bytes + limits.intermediate_bytes;
    for (const auto& range : decoded_.shared_outputs) most_bytes += range ? range->size() : 0;
    FENC_RETURN_IF_ERROR(parts_.scheduler.Route(*this, model_->routes));
    FENC_RETURN_IF_ERROR(CheckOutputsFit(*this, decoded_));
    FENC_ASSIGN_OR_RETURN(reply_.holds.emplace_back(),
                          parts_.admission.Admit(*this, message_bytes_));
    checked_ = Clock::now();
    return absl::OkStatus();
  }

  absl::Status CheckWanted() const override {
    if (decoded_.queue_timeout &&
        RequestReport::Seconds(Clock::now() - *checked_) > *decoded_.queue_timeout)
      return absl::DeadlineExceededError("the request waited longer than its timeout parameter");
    return call_->CheckWanted();
  }

  void Complete(Completion completion) override {
    absl::Status status;
    // What was read from a region that has shrunk is not what the client wrote.
    for (const SharedRange& range : decoded_.shared_inputs) status.Update(range.CheckIntact());
    status.Update(completion.outcome.status);
    if (status.ok()) {
      reply_.fields.set_model_name(model_->name);
      reply_.fields.set_model_version(model_->version);
      status = AddOutputs(*this, decoded_, std::move(completion.outputs), parts_.admission, reply_);
    }
    Report(status, completion);
    call_->Finish(status.ok() ? status : Annotate(status, "model ", Quote(model_->name)), reply_);
  }

 private:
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

  const Clock::time_point arrival_ = Clock::now();
  std::optional<Clock::time_point> checked_;
  const std::unique_ptr<InferCall> call_;
  const InferParts& parts_;
  int64_t message_bytes_ = 0;
  RequestMessage message_;
  std::shared_ptr<const Model> model_;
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
