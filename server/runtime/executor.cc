#include "server/runtime/executor.h"

#include <charconv>
#include <cstring>
#include <utility>

#include <absl/container/inlined_vector.h>

#include "kernels/core/status_macros.h"

namespace fenc {
namespace {

// With every digit needed to tell it from its neighbours.
std::string FormatKey(DType type, const void* bytes) {
  char text[32];
  char* end = text;
  WithKeyType(type, [&](auto key) {
    std::memcpy(&key, bytes, sizeof(key));
    end = std::to_chars(text, text + sizeof(text), key).ptr;
  });
  return {text, end};
}

}  // namespace

absl::StatusOr<std::unique_ptr<Executor>> Executor::Create(const Backends& backends) {
  std::unique_ptr<Executor> executor(new Executor(backends));
  for (const Device device : kDevices) {
    if (backends[device] == nullptr) continue;
    FENC_ASSIGN_OR_RETURN(executor->streams_[device], backends[device]->NewStream());
  }
  return executor;
}

Outcome Executor::Run(const Job& job) {
  if (absl::Status status = Start(job); !status.ok()) return {std::move(status)};
  return Finish(job);
}

absl::Status Executor::Start(const Job& job) {
  PerDevice<DeviceMemory> scratch;
  for (const Device device : kDevices) {
    const int64_t bytes = job.binding->scratch_bytes[device];
    if (bytes == 0) continue;
    FENC_ASSIGN_OR_RETURN(scratch[device], backends_[device]->Borrow(bytes));
  }
  scratch_ = std::move(scratch);

  const size_t tables = job.program->plan().tables.size();
  const auto status_bytes = static_cast<int64_t>(tables * sizeof(StepStatus));
  const auto reports = [&](Device device) { return tables > 0 && scratch_[device] != nullptr; };
  for (const Device device : kDevices) {
    statuses_[device].assign(tables, {});
    if (reports(device)) stream(device).Zero(scratch_[device].get(), status_bytes);
  }
  for (const auto& action : job.binding->actions) {
    std::visit([&](const auto& kind) { Perform(job, kind); }, action);
  }
  for (const Device device : kDevices) {
    if (!reports(device)) continue;
    stream(device).CopyToHost(statuses_[device].data(), scratch_[device].get(), status_bytes);
  }
  return absl::OkStatus();
}

Outcome Executor::Finish(const Job& job) {
  for (const Device device : kDevices) {
    if (scratch_[device] != nullptr) error_.Update(stream(device).Wait());
  }
  download_pending_ = false;
  Outcome outcome{std::exchange(error_, absl::OkStatus())};
  if (outcome.status.ok()) {
    outcome.unknown_keys.resize(job.program->plan().tables.size());
    for (const auto& action : job.binding->actions) {
      const auto* launch = std::get_if<Launch>(&action);
      if (launch == nullptr) continue;
      for (const int table : launch->node->tables) {
        const StepStatus& status = statuses_[launch->node->device][table];
        outcome.unknown_keys[table] = static_cast<int64_t>(status.unknown_keys);
        if (status.failed() && outcome.status.ok()) {
          outcome.status = ExplainFailure(job, *launch, status);
        }
      }
    }
  }
  scratch_ = {};
  return outcome;
}

void* Executor::AddressOf(const Job& job, const Location& location) const {
  switch (location.space) {
    case Location::Space::kInput:
      return const_cast<void*>(job.inputs[location.at]);  // A binding never writes an input.
    case Location::Space::kOutput:
      return job.outputs[location.at];
    case Location::Space::kConstant:
      return job.program->plan().values[location.at].constant->data();
    case Location::Space::kScratch:
      break;
  }
  return scratch_[location.device].get() + location.at;
}

// The host may only read what the GPU sent once it has arrived.
Stream& Executor::StreamFor(Device device) {
  if (device == Device::kCpu && std::exchange(download_pending_, false)) {
    error_.Update(stream(Device::kCuda).Wait());
  }
  return stream(device);
}

void Executor::Perform(const Job& job, const Copy& copy) {
  void* to = AddressOf(job, copy.to);
  const void* from = AddressOf(job, copy.from);
  if (copy.from.device == copy.to.device) {
    StreamFor(copy.to.device).CopyOnDevice(to, from, copy.bytes);
  } else if (copy.from.device == Device::kCpu) {
    stream(Device::kCuda).CopyFromHost(to, from, copy.bytes);
  } else {
    stream(Device::kCuda).CopyToHost(to, from, copy.bytes);
    download_pending_ = true;
  }
}

void Executor::Perform(const Job& job, const Launch& launch) {
  const PlanNode& node = *launch.node;
  absl::InlinedVector<const void*, 4> inputs;
  absl::InlinedVector<void*, 4> outputs;
  absl::InlinedVector<TableView, 1> tables;
  for (const Location& input : launch.inputs) inputs.push_back(AddressOf(job, input));
  for (const Location& output : launch.outputs) outputs.push_back(AddressOf(job, output));
  for (const int table : node.tables) tables.push_back(job.program->table(table));
  // A node's tables have consecutive numbers.
  auto* status = reinterpret_cast<StepStatus*>(scratch_[node.device].get()) +
                 (node.tables.empty() ? 0 : node.tables.front());
  StreamFor(node.device).Run(launch.step, {inputs, outputs, tables, status});
}

absl::Status Executor::ExplainFailure(const Job& job, const Launch& launch,
                                      const StepStatus& status) {
  const DType key_type = std::get<LookupStep>(launch.step).key_type;
  const int64_t position = status.first_failing_element();
  const auto* keys = static_cast<const std::byte*>(AddressOf(job, launch.inputs[0]));
  int64_t key = 0;
  stream(launch.node->device)
      .CopyToHost(&key, keys + position * SizeOf(key_type), SizeOf(key_type));
  FENC_RETURN_IF_ERROR(stream(launch.node->device).Wait());
  return Invalid(Label(*launch.node), ": the key ", FormatKey(key_type, &key), " at position ",
                 position, " is unknown, and fenc.yaml says \"unknown_keys: error\"");
}

}  // namespace fenc
