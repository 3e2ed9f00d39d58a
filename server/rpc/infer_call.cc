#include "server/rpc/infer_call.h"

#include <chrono>
#include <new>
#include <numeric>
#include <vector>

#include "kernels/core/status_macros.h"
#include "server/graph/quote.h"
#include "server/rpc/decode.h"

namespace fenc {
namespace {

using Clock = std::chrono::steady_clock;

// Protobuf cannot send 2 GiB; the margin is for the reply's names and shapes.
constexpr int64_t kMostReplyBytes = INT32_MAX - (16 << 20);

absl::Status CheckReplySize(int64_t bytes) {
  if (bytes <= kMostReplyBytes) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat("the reply would have ", bytes,
                                                   " bytes; the limit is ", kMostReplyBytes,
                                                   "; send smaller batches"));
}

// A small request can ask for a reply that there is no memory for.
template <typename Build>
absl::Status GuardMemory(Build&& build_reply) {
  try {
    return build_reply();
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("there is no memory for the reply; send smaller batches");
  }
}

class Inference final : public QueuedRequest {
 public:
  Inference(InferCall call, std::shared_ptr<const Model> model)
      : call_(std::move(call)), model_(std::move(model)) {
    model_->observer->RequestArrived();
  }

  absl::Status Check() {
    FENC_ASSIGN_OR_RETURN(decoded_, Decode(*call_.request, *model_));
    if (decoded_.bytes > call_.max_request_bytes) {
      return absl::ResourceExhaustedError(absl::StrCat("the inputs have ", decoded_.bytes,
                                                       " bytes; --max-request-bytes is ",
                                                       call_.max_request_bytes));
    }
    FENC_ASSIGN_OR_RETURN(binding_, model_->program->Bind(decoded_.signature));
    FENC_RETURN_IF_ERROR(
        CheckReplySize(std::reduce(binding_->output_bytes.begin(), binding_->output_bytes.end())));
    EndStage(Stage::kDecode);
    return absl::OkStatus();
  }

  int64_t bytes() const override { return decoded_.bytes; }

  absl::StatusOr<Job> Prepare() override {
    const RequestReport::Seconds waited = EndStage(Stage::kQueue);
    FENC_RETURN_IF_ERROR(call_.check_wanted());
    if (decoded_.queue_timeout && waited > *decoded_.queue_timeout) {
      return absl::DeadlineExceededError("the request waited longer than its timeout parameter");
    }
    FENC_RETURN_IF_ERROR(GuardMemory([this] {
      LayOutResponse();
      return absl::OkStatus();
    }));
    EndStage(Stage::kAllocate);
    return Job{model_->program.get(), binding_.get(), decoded_.inputs, outputs_};
  }

  void Complete(Outcome outcome) override {
    if (outcome.status.ok()) outcome.status = GuardMemory([this] { return WriteTexts(); });
    if (report_.stages[static_cast<size_t>(Stage::kAllocate)]) EndStage(Stage::kCompute);
    if (!outcome.unknown_keys.empty()) {
      report_.keys = binding_->keys_looked_up;
      report_.unknown_keys = outcome.unknown_keys;
    }
    report_.code = outcome.status.code();
    report_.total = Clock::now() - arrival_;
    model_->observer->RequestFinished(report_);
    call_.finish(outcome.status.ok() ? outcome.status
                                     : Annotate(outcome.status, "model ", Quote(model_->name)));
  }

 private:
  RequestReport::Seconds EndStage(Stage stage) {
    const Clock::time_point now = Clock::now();
    return report_.stages[static_cast<size_t>(stage)].emplace(now - std::exchange(lap_, now));
  }

  // Outputs are always raw: stock clients cannot read typed ones.
  void LayOutResponse() {
    inference::ModelInferResponse& response = *call_.response;
    response.set_model_name(model_->name);
    response.set_model_version(model_->version);
    response.set_id(call_.request->id());
    for (size_t i = 0; i < binding_->outputs.size(); ++i) {
      const TensorType& type = binding_->outputs[i];
      auto& output = *response.add_outputs();
      output.set_name(model_->plan().outputs[decoded_.signature.outputs[i]].name);
      output.set_datatype(NameOf(type.dtype));
      output.mutable_shape()->Add(type.shape.begin(), type.shape.end());
      std::string& contents = *response.add_raw_output_contents();
      contents.resize(binding_->output_bytes[i]);
      outputs_.push_back(contents.data());
    }
  }

  // A step leaves pointers in an output of strings; the reply needs what they point to.
  absl::Status WriteTexts() {
    int64_t total = 0;
    for (int i = 0; i < std::ssize(binding_->outputs); ++i) {
      std::string& contents = *call_.response->mutable_raw_output_contents(i);
      const bool is_text = binding_->outputs[i].dtype == DType::kString;
      const std::span texts(reinterpret_cast<const Text*>(contents.data()),
                            is_text ? contents.size() / sizeof(Text) : 0);
      int64_t bytes = is_text ? 0 : std::ssize(contents);
      for (const Text text : texts) bytes += kTextHeaderBytes + std::ssize(ViewOf(text));
      total += bytes;
      FENC_RETURN_IF_ERROR(CheckReplySize(total));
      if (!is_text) continue;
      std::string written(bytes, '\0');
      char* next = written.data();
      for (const Text text : texts) next = WriteText(ViewOf(text), next);
      contents = std::move(written);
    }
    return absl::OkStatus();
  }

  const Clock::time_point arrival_ = Clock::now();
  Clock::time_point lap_ = arrival_;
  const InferCall call_;
  const std::shared_ptr<const Model> model_;
  DecodedRequest decoded_;
  std::shared_ptr<const Binding> binding_;
  std::vector<void*> outputs_;
  RequestReport report_;
};

}  // namespace

void StartInfer(InferCall call, std::shared_ptr<const Model> model, Scheduler& scheduler) {
  auto inference = std::make_unique<Inference>(std::move(call), std::move(model));
  if (absl::Status status = inference->Check(); !status.ok()) {
    inference->Complete({std::move(status)});
    return;
  }
  scheduler.Submit(std::move(inference));
}

}  // namespace fenc
