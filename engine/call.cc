#include "engine/call.h"

#include <algorithm>

#include "base/quote.h"
#include "base/status.h"
#include "base/text_offsets.h"
#include "engine/loaded_model.h"
#include "engine/plan/image_map.h"
#include "engine/runtime/host_pool.h"

namespace fenc {
namespace {

class CallSupervisor final : public Supervisor {
 public:
  CallSupervisor(int64_t max_bytes, std::chrono::steady_clock::time_point deadline,
                 bool (*is_interrupted)())
      : max_bytes_(max_bytes), deadline_(deadline), is_interrupted_(is_interrupted) {}

  absl::Status CheckWanted() override {
    if (is_interrupted_ != nullptr && is_interrupted_()) return absl::CancelledError("interrupted");
    if (std::chrono::steady_clock::now() <= deadline_) return absl::OkStatus();
    return absl::DeadlineExceededError("the call's deadline has passed");
  }

  absl::Status Hold(int64_t total_bytes) override {
    if (total_bytes <= max_bytes_) return absl::OkStatus();
    return absl::ResourceExhaustedError(absl::StrCat("it would hold ", total_bytes,
                                                     " bytes; the limit is ", max_bytes_,
                                                     "; send smaller batches"));
  }

 private:
  const int64_t max_bytes_;
  const std::chrono::steady_clock::time_point deadline_;
  bool (*const is_interrupted_)();
};

}  // namespace

bool Call::has_late_outputs() const { return !binding_->late_outputs.empty(); }

Device Call::device() const { return binding_->uses_gpu() ? Device::kCuda : Device::kCpu; }

const std::string& Call::output_name(size_t output) const {
  return program_->plan().outputs[signature_.outputs[output]].name;
}

const TensorType& Call::output_type(size_t output) const { return binding_->outputs[output]; }

int64_t Call::input_bytes() const {
  return binding_->input_bytes + (images_ != nullptr ? images_->file_bytes : 0);
}

PerDevice<Cost> Call::cpu_cost() const {
  if (images_ == nullptr) return binding_->cpu_cost;
  return {binding_->cpu_cost.cpu + images_->cpu_cost.cpu,
          binding_->cpu_cost.cuda + images_->cpu_cost.cuda};
}

int64_t Call::working_host_bytes() const {
  return binding_->scratch_bytes.cpu + (images_ != nullptr ? images_->host_bytes : 0);
}

int64_t Call::output_bytes(size_t output) const { return binding_->output_bytes[output]; }

absl::StatusOr<std::vector<Tensor>> Call::Run(void* cuda_stream) const {
  const Memory memory = output_count() > 0 ? signature_.memory.back() : Memory::kPageable;
  if (memory == Memory::kGpu)
    return Invalid("the outputs are wanted in GPU memory, so Run needs buffers for them");
  const auto borrow = [&](int64_t bytes) -> absl::StatusOr<HostBuffer> {
    Backend* gpu = model_->runtime->backends().cuda.get();
    if (memory == Memory::kPageable || gpu == nullptr || bytes == 0) return BorrowHostMemory(bytes);
    if (std::optional<HostBuffer> pinned = gpu->BorrowPinned(bytes)) return *std::move(pinned);
    return absl::ResourceExhaustedError("there is not enough pinned memory for the outputs");
  };
  std::vector<HostBuffer> buffers;
  absl::InlinedVector<void*, 8> addresses;
  for (const int64_t bytes : binding_->output_bytes) {
    FENC_ASSIGN_OR_RETURN(HostBuffer buffer, borrow(bytes));
    addresses.push_back(buffers.emplace_back(std::move(buffer)).data());
  }
  const Outcome outcome = Execute(addresses, cuda_stream);
  FENC_RETURN_IF_ERROR(outcome.status);
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < buffers.size(); ++i) {
    const Literal* late = outcome.LateOutput(i);
    const TensorType& type = late != nullptr ? late->type : output_type(i);
    if (late != nullptr) buffers[i] = late->data;
    if (type.dtype == DataType::kBytes) {
      const std::span<const Text> texts(buffers[i].data<Text>(), Product(type.shape));
      FENC_ASSIGN_OR_RETURN(buffers[i], JoinTexts(texts, BytesOfTexts(texts)));
    }
    tensors.push_back({output_name(i),
                       type.dtype,
                       {type.shape.begin(), type.shape.end()},
                       std::move(buffers[i])});
  }
  return tensors;
}

absl::Status Call::Run(absl::Span<const std::span<std::byte>> outputs, void* cuda_stream) const {
  if (outputs.size() != output_count()) {
    return Invalid("the call has ", output_count(), " outputs, but got ", outputs.size(),
                   " buffers");
  }
  if (has_late_outputs())
    return Invalid("ONNX Runtime decides the size of an output, so call Run without buffers");
  absl::InlinedVector<void*, 8> addresses;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto refuse = [&](const auto&... why) {
      return Invalid("output ", Quote(output_name(i)), ": ", why...);
    };
    const DataType type = output_type(i).dtype;
    if (type == DataType::kBytes) return refuse("it is text, so call Run without buffers");
    if (std::ssize(outputs[i]) < output_bytes(i))
      return refuse("it needs ", output_bytes(i), " bytes, but its buffer has ", outputs[i].size());
    if (reinterpret_cast<uintptr_t>(outputs[i].data()) % SizeOf(type) != 0)
      return refuse("its address is not a multiple of ", SizeOf(type));
    addresses.push_back(outputs[i].data());
  }
  return Execute(addresses, cuda_stream).status;
}

absl::StatusOr<Call> Call::Relocated(Memories memories, std::span<const int64_t> lengths) const {
  Call call;
  call.signature_ = signature_;
  call.signature_.memory = std::move(memories);
  for (size_t i = 0; i < lengths.size(); ++i) call.signature_.inputs[i][0] = lengths[i];
  FENC_RETURN_IF_ERROR(call.Bind(*program_, INT64_MAX));
  return call;
}

void Call::TakeFilesOf(std::span<const Call* const> calls) {
  images_ = calls[0]->images_;
  if (images_ == nullptr || calls.size() == 1) return;
  const auto all = std::make_shared<ImageWork>();
  for (const Call* call : calls) all->Append(*call->images_);
  images_ = all;
}

Job Call::JobFor(std::span<void* const> outputs) const { return JobFor(inputs_, outputs); }

Job Call::JobFor(std::span<const void* const> inputs, std::span<void* const> outputs) const {
  Job job{program_, binding_.get(), inputs, outputs, dictionaries_, on_one_thread_, images_.get()};
  job.offset_texts = {offset_texts_.data<TextTensor>(), offset_texts_.size() / sizeof(TextTensor)};
  return job;
}

// By input; null for one that has no offsets. Only now is it known which device reads each.
absl::Status Call::TakeOffsetTexts(std::span<const TensorView* const> inputs) {
  std::vector<TextTensor> tensors(inputs.size());
  const auto take = [&](size_t i) -> absl::Status {
    const TensorView& view = *inputs[i];
    const int64_t count = Product(view.shape);
    const std::string_view all(static_cast<const char*>(view.data),
                               std::min<int64_t>(view.bytes, UINT32_MAX));
    FENC_ASSIGN_OR_RETURN(
        const std::string_view bytes,
        view.memory == Memory::kGpu ? all : BytesCovered(view.offsets, count, all));
    tensors[i] = {view.offsets, bytes.data(), static_cast<uint32_t>(bytes.data() - all.data()),
                  static_cast<uint32_t>(bytes.size())};
    if (!binding_->is_text_read_on_host[i]) return absl::OkStatus();
    const int64_t pointer_bytes = count * int64_t{sizeof(Text)};
    FENC_ASSIGN_OR_RETURN(
        const HostBuffer buffer,
        BorrowHostMemory(pointer_bytes + count * kTextHeaderBytes + std::ssize(bytes)));
    inputs_[i] = texts_.emplace_back(buffer).data();
    return FromOffsets(view.offsets, all, {buffer.data<Text>(), static_cast<size_t>(count)},
                       buffer.data<char>() + pointer_bytes);
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] != nullptr)
      FENC_RETURN_IF_ERROR(Annotate(take(i), "input ", Quote(inputs[i]->name)));
  }
  offset_texts_ = HostBuffer::Of(std::move(tensors));
  return absl::OkStatus();
}

absl::Status Call::Bind(const Program& program, int64_t max_bytes) {
  FENC_ASSIGN_OR_RETURN(binding_, program.Bind(signature_, max_bytes));
  program_ = &program;
  return absl::OkStatus();
}

Outcome Call::Execute(std::span<void* const> outputs, void* cuda_stream) const {
  const auto executor = model_->runtime->BorrowExecutor(device());
  if (!executor.ok()) return {executor.status()};
  // Other routines may run on several threads, and do end.
  const bool may_be_endless = program_->plan().has_late_outputs;
  CallSupervisor supervisor(std::min(max_bytes_, kMaxIntermediateBytes), deadline_,
                            may_be_endless ? model_->runtime->options().is_interrupted : nullptr);
  Job job = JobFor(outputs);
  job.supervisor = &supervisor;
  job.allows_unknown_keys = is_trial_;
  if (std::ranges::count(signature_.memory, Memory::kGpu) > 0) {
    job.cuda_stream = cuda_stream;
    job.may_run_on = !waits_;
    // Text may have bad offsets, which the job must report.
    if (binding_->gpu_texts.empty())
      job.gpu_totals = reinterpret_cast<StepStatus*>(model_->gpu_totals.get());
  }
  Outcome outcome = (*executor)->Run(job);
  if (!outcome.status.ok() || is_trial_) return outcome;
  for (size_t table = 0; table < outcome.unknown_keys.size(); ++table) {
    if (outcome.unknown_keys[table] > 0) model_->unknown_keys[table] += outcome.unknown_keys[table];
  }
  return outcome;
}

}  // namespace fenc
