#include "engine/runtime/executor.h"

#include <algorithm>
#include <utility>

#include <absl/container/inlined_vector.h>

#include "base/quote.h"
#include "base/status.h"
#include "engine/plan/evaluate.h"
#include "engine/runtime/map_images.h"
#include "engine/runtime/run_routine.h"

namespace fenc {
namespace {

// Whether the host has nothing to do once the job is queued: no copy to finish, no failure to
// report, and no scratch memory to give back.
bool CanRunOn(const Job& job) {
  const auto is_lasting = [](const Location& location) {
    return location.device == Device::kCuda && location.space != Location::Space::kScratch;
  };
  return job.may_run_on && job.cuda_stream && job.gpu_totals != nullptr &&
         std::ranges::all_of(job.binding->actions, [&](const auto& action) {
           if (const auto* copy = std::get_if<Copy>(&action))
             return is_lasting(copy->from) && is_lasting(copy->to);
           if (!std::holds_alternative<Launch>(action)) return false;
           const auto& launch = std::get<Launch>(action);
           return std::ranges::all_of(launch.inputs, is_lasting) &&
                  std::ranges::all_of(launch.outputs, is_lasting) && !launch.workspace &&
                  (!launch.coefficients || is_lasting(*launch.coefficients));
         });
}

}  // namespace

absl::StatusOr<std::unique_ptr<Executor>> Executor::Create(const Backends& backends) {
  std::unique_ptr<Executor> executor(new Executor(backends));
  for (const Device device : kDevices) {
    if (backends[device] == nullptr) continue;
    FENC_ASSIGN_OR_RETURN(executor->streams_[device], backends[device]->NewStream());
  }
  if (backends.cuda != nullptr) {
    const HostBuffer room = HostBuffer::Of(std::vector<std::byte>(Binding::kMaxCoefficientBytes));
    FENC_ASSIGN_OR_RETURN(executor->gpu_coefficients_, backends.cuda->Upload(room));
  }
  return executor;
}

Outcome Executor::Run(const Job& job) {
  if (absl::Status status = Start(job); !status.ok()) return {std::move(status)};
  return Finish(job);
}

absl::Status Executor::BorrowMemory(const Job& job, int64_t text_bytes) {
  PerDevice<DeviceMemory> scratch;
  for (const Device device : kDevices) {
    int64_t bytes = job.binding->scratch_bytes[device];
    if (bytes == 0) continue;
    // In one loan, as two jobs that each held one and waited for another could wait for ever.
    if (device == Device::kCuda) bytes += text_bytes;
    const bool has_arena = device == Device::kCuda && job.images != nullptr;
    const int64_t arena_bytes = has_arena ? ArenaBytes(job, *backends_.cuda) : 0;
    FENC_ASSIGN_OR_RETURN(scratch[device], backends_[device]->Borrow(bytes + arena_bytes));
    if (device == Device::kCuda) gpu_texts_ = scratch.cuda.get() + bytes - text_bytes;
    if (has_arena) arena_ = std::span(scratch[device].get() + bytes, arena_bytes);
  }
  scratch_ = std::move(scratch);
  return absl::OkStatus();
}

absl::Status Executor::Start(const Job& job) {
  std::optional<GpuTexts> texts;
  if (!job.binding->gpu_texts.empty()) {
    FENC_ASSIGN_OR_RETURN(texts, GpuTexts::Of(job, *backends_.cpu));
  }
  FENC_RETURN_IF_ERROR(BorrowMemory(job, texts ? texts->bytes() : 0));
  snapshot_ = job.program->snapshot();
  if (job.cuda_stream && scratch_.cuda != nullptr) stream(Device::kCuda).Join(*job.cuda_stream);

  const size_t statuses = job.binding->statuses;
  const auto status_bytes = static_cast<int64_t>(statuses * sizeof(StepStatus));
  const auto reports = [&](Device device) {
    return statuses > 0 && scratch_[device] != nullptr &&
           (device == Device::kCpu || job.gpu_totals == nullptr);
  };
  for (const Device device : kDevices) {
    statuses_[device].assign(statuses, {});
    if (reports(device)) stream(device).Zero(scratch_[device].get(), status_bytes);
  }
  if (const auto& wanted = job.binding->gpu_coefficients; wanted && wanted != sent_coefficients_) {
    if (std::exchange(coefficients_in_use_, false)) error_.Update(backends_.cuda->WaitForAll());
    stream(Device::kCuda)
        .CopyFromHost(gpu_coefficients_.get(), wanted->data(), std::ssize(*wanted));
    sent_coefficients_ = wanted;
  }
  if (texts) {
    texts->Send(stream(Device::kCuda), gpu_texts_,
                reinterpret_cast<StepStatus*>(scratch_.cuda.get()) + statuses - 1);
  }
  PerformAll(FrameOf(job));
  for (const Device device : kDevices) {
    if (!reports(device)) continue;
    stream(device).CopyToHost(statuses_[device].data(), scratch_[device].get(), status_bytes);
  }
  return absl::OkStatus();
}

Outcome Executor::Finish(const Job& job) {
  // A snapshot may be freed as soon as no job holds it.
  const bool runs_on = snapshot_ == nullptr && CanRunOn(job);
  coefficients_in_use_ |= runs_on && job.binding->gpu_coefficients != nullptr;
  for (const Device device : kDevices) {
    if (scratch_[device] == nullptr) continue;
    error_.Update(runs_on ? stream(device).Leave() : stream(device).Wait());
  }
  download_pending_ = arena_in_use_ = false;
  Outcome outcome{std::exchange(error_, absl::OkStatus())};
  if (outcome.status.ok()) {
    const std::vector<PlanTable>& tables = job.program->plan().tables;
    outcome.unknown_keys.resize(tables.size());
    for (size_t table = 0; table < tables.size(); ++table) {
      if (!tables[table].is_vocabulary) continue;
      outcome.unknown_keys[table] = static_cast<int64_t>(statuses_.cpu[table].unknown_keys +
                                                         statuses_.cuda[table].unknown_keys);
    }
    outcome.status = FirstFailure(FrameOf(job), statuses_);
  }
  if (allowance_) {
    allowance_.reset();
    outcome.texts = std::exchange(texts_, {});
    if (!late_results_.empty()) outcome.late_outputs.resize(job.outputs.size());
    for (const auto& [output, result] : job.binding->late_outputs) {
      if (outcome.status.ok()) outcome.late_outputs[output] = late_results_[result];
    }
    late_results_.clear();
  }
  scratch_ = {};
  outcome.snapshot = std::exchange(snapshot_, nullptr);
  return outcome;
}

int64_t Executor::BytesToRunInside(const Binding& body) {
  return body.scratch_bytes.cuda + (body.gpu_coefficients ? std::ssize(*body.gpu_coefficients) : 0);
}

absl::Status Executor::RunInside(const Job& body, std::byte* gpu_memory) {
  const Binding& binding = *body.binding;
  const Frame frame{body, {.cuda = gpu_memory}, gpu_memory + binding.scratch_bytes.cuda};
  Stream& gpu = stream(Device::kCuda);
  if (const auto& tables = binding.gpu_coefficients)
    gpu.CopyFromHost(frame.gpu_coefficients, tables->data(), std::ssize(*tables));
  const bool may_fail = binding.statuses > 0 && binding.uses_gpu();
  const auto status_bytes = static_cast<int64_t>(binding.statuses * sizeof(StepStatus));
  if (may_fail) gpu.Zero(gpu_memory, status_bytes);
  PerformAll(frame);
  if (!may_fail) return absl::OkStatus();
  PerDevice<std::vector<StepStatus>> statuses{.cuda = std::vector<StepStatus>(binding.statuses)};
  gpu.CopyToHost(statuses.cuda.data(), gpu_memory, status_bytes);
  FENC_RETURN_IF_ERROR(gpu.Wait());
  return FirstFailure(frame, statuses);
}

Executor::Frame Executor::FrameOf(const Job& job) const {
  return {job, {scratch_.cpu.get(), scratch_.cuda.get()}, gpu_coefficients_.get(), gpu_texts_};
}

void Executor::PerformAll(const Frame& frame) {
  for (const Action& action : frame.job.binding->actions) {
    std::visit([&](const auto& kind) { Perform(frame, kind); }, action);
    if (!error_.ok()) return;
  }
}

void* Executor::Frame::AddressOf(const Location& location) const {
  switch (location.space) {
    case Location::Space::kInput:
      return const_cast<void*>(job.inputs[location.at]);  // A binding never writes an input.
    case Location::Space::kOutput:
      return job.outputs[location.at];
    case Location::Space::kConstant:
      return job.program->constant(static_cast<ValueId>(location.at), location.device);
    case Location::Space::kEvaluated:
      return job.binding->evaluated[location.at].data();
    case Location::Space::kCoefficients:
      return gpu_coefficients + location.at;
    case Location::Space::kGpuText:
      return gpu_texts + location.at * sizeof(TextTensor);
    case Location::Space::kScratch:
      break;
  }
  return scratch[location.device] + location.at;
}

// The host may only read what the GPU sent once it has arrived.
Stream& Executor::StreamFor(Device device) {
  if (device == Device::kCpu && std::exchange(download_pending_, false)) {
    error_.Update(stream(Device::kCuda).Wait());
  }
  return stream(device);
}

void Executor::Perform(const Frame& frame, const Copy& copy) {
  void* to = frame.AddressOf(copy.to);
  const void* from = frame.AddressOf(copy.from);
  if (copy.from.device == copy.to.device) {
    StreamFor(copy.to.device).CopyOnDevice(to, from, copy.bytes);
    return;
  }
  const bool downloads = copy.to.device == Device::kCpu;
  Stream& gpu = stream(Device::kCuda);
  if ((downloads ? copy.to : copy.from).pinned) {
    gpu.CopyOnDevice(to, from, copy.bytes);
  } else if (downloads) {
    gpu.CopyToHost(to, from, copy.bytes);
  } else {
    gpu.CopyFromHost(to, from, copy.bytes);
  }
  download_pending_ |= downloads;
}

void Executor::Perform(const Frame& frame, const Launch& launch) {
  const Job& job = frame.job;
  const PlanNode& node = *launch.node;
  absl::InlinedVector<const void*, 64> inputs;
  absl::InlinedVector<void*, 4> outputs;

  for (const Location& input : launch.inputs) inputs.push_back(frame.AddressOf(input));
  for (const Location& output : launch.outputs) outputs.push_back(frame.AddressOf(output));
  auto* statuses = reinterpret_cast<StepStatus*>(frame.scratch[node.device]);
  if (node.device == Device::kCuda && job.gpu_totals != nullptr) statuses = job.gpu_totals;
  // The body of an image map has no tables, and so no part in a snapshot.
  const TableViews& tables = snapshot_ != nullptr && !node.tables.empty()
                                 ? snapshot_->tables.at(job.program)
                                 : job.program->loaded_tables();
  StreamFor(node.device)
      .Run(launch.step,
           {inputs,
            outputs,
            tables.views,
            tables.on(node.device),
            statuses,
            statuses + launch.status.value_or(0),
            launch.coefficients ? frame.AddressOf(*launch.coefficients) : nullptr,
            launch.workspace ? frame.AddressOf(*launch.workspace) : nullptr,
            {},
            job.dictionaries},
           job.on_one_thread ? Cost{} : launch.cpu_cost);
}

void Executor::Perform(const Frame& frame, const MapImages& mapping) {
  auto* output = static_cast<std::byte*>(frame.AddressOf(mapping.output));
  Stream& own = StreamFor(mapping.node->device);
  if (mapping.node->device == Device::kCpu)
    return error_.Update(MapImagesOnCpu(frame.job, mapping, *this, output));
  if (std::exchange(arena_in_use_, true)) error_.Update(own.Wait());
  error_.Update(MapImagesOnGpu(frame.job, mapping, *this, arena_, output));
}

void Executor::Perform(const Frame& frame, const CallRoutine& call) {
  StreamFor(Device::kCpu);
  if (!error_.ok()) return;
  if (!allowance_) allowance_.emplace(frame.job.supervisor);
  absl::InlinedVector<void*, 8> inputs;
  absl::InlinedVector<void*, 8> outputs;
  for (const Location& input : call.inputs) inputs.push_back(frame.AddressOf(input));
  for (const Location& output : call.outputs) outputs.push_back(frame.AddressOf(output));
  const absl::StatusOr<std::vector<Literal>> kept =
      RunRoutine(call, inputs, outputs, *backends_.cpu, frame.job.on_one_thread, *allowance_);
  if (!kept.ok()) return error_.Update(Annotate(kept.status(), Label(*call.node)));
  std::vector<Literal>& list =
      call.node->operation->traits().routine->has_late_outputs() ? late_results_ : texts_;
  list.insert(list.end(), kept->begin(), kept->end());
}

absl::Status Executor::FirstFailure(const Frame& frame,
                                    const PerDevice<std::vector<StepStatus>>& all) {
  const Binding& binding = *frame.job.binding;
  if (!binding.gpu_texts.empty() && all.cuda.back().failed()) {
    const TextPlace place = TextPlace::Of(all.cuda.back().first_failing_element());
    const Port& input = frame.job.program->plan().inputs[binding.gpu_texts[place.tensor].source.at];
    return Invalid("input ", Quote(input.name), ": the offsets of its string ", place.position,
                   " are out of order, or pass its bytes");
  }
  for (const Action& action : binding.actions) {
    const auto* launch = std::get_if<Launch>(&action);
    if (launch == nullptr) continue;
    const std::vector<StepStatus>& statuses = all[launch->node->device];
    if (launch->status && statuses[*launch->status].failed())
      return Explain(frame, *launch, *launch->status);
    for (const int table : launch->node->tables) {
      if (statuses[table].failed() && !frame.job.allows_unknown_keys)
        return Explain(frame, *launch, table);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> Executor::FormatKey(const Frame& frame, const Launch& launch,
                                                DataType type, Word key) {
  if (type != DataType::kBytes || launch.node->device == Device::kCpu)
    return fenc::FormatKey(type, key);
  const TextPlace place = TextPlace::Of(key);
  FENC_ASSIGN_OR_RETURN(
      const std::string text,
      FetchText(*backends_.cuda, frame.AddressOf(launch.inputs[place.tensor]), place.position));
  return Quote(text);
}

// The step runs again, because only then does a GPU know which element is at fault.
absl::Status Executor::Explain(const Frame& frame, const Launch& launch, int slot) {
  const Device device = launch.node->device;
  StepStatus status;
  Perform(frame, launch);
  stream(device).CopyToHost(&status, frame.scratch[device] + slot * sizeof(status), sizeof(status));
  FENC_RETURN_IF_ERROR(stream(device).Wait());
  if (slot == launch.status) return Annotate(FaultOf(launch.step, status), Label(*launch.node));
  const PlanTable& table = frame.job.program->plan().tables[slot];
  FENC_ASSIGN_OR_RETURN(const std::string key,
                        FormatKey(frame, launch, table.key_type, status.bad_value));
  const bool was_nan = status.bad_value == table.stand_in_for_nan;
  return Invalid(table.label, ": the key ",
                 was_nan ? "(cast from NaN, or from a number out of range)" : key, " at position ",
                 status.first_failing_element(),
                 table.feature.empty() ? "" : absl::StrCat(" of feature ", Quote(table.feature)),
                 " is unknown, which \"unknown_keys: error\" in fenc.yaml, or zeros=0, forbids");
}

}  // namespace fenc
