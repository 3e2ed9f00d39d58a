// Runs bindings, one at a time, on a stream of each back end.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <absl/status/statusor.h>

#include "engine/ops/routine.h"
#include "engine/runtime/backend.h"
#include "engine/runtime/gpu_texts.h"
#include "engine/runtime/program.h"

namespace fenc {

struct ImageWork;

// One request. Everything here must stay alive until it has finished.
struct Job {
  const Program* program = nullptr;
  const Binding* binding = nullptr;
  std::span<const void* const> inputs;  // In the plan's order.
  std::span<void* const> outputs;       // Of binding->output_bytes each.
  std::span<const TextDictionary* const> dictionaries;
  bool on_one_thread = false;
  const ImageWork* images = nullptr;  // If the plan has image maps.
  std::optional<void*> cuda_stream;   // The caller's, in place of the executor's.
  bool may_run_on = false;            // On that stream, after Finish has returned.
  // If no step can fail, the GPU may add its unknown keys to these, which are in its memory, one
  // for each table. They are then not in the Outcome, which spares it a memset and a download.
  StepStatus* gpu_totals = nullptr;
  Supervisor* supervisor = nullptr;
  bool allows_unknown_keys = false;  // Whatever the model's settings say.
  // Empty, or by input. Where one has offsets, the GPU takes that text from here. Its status and
  // number are not set.
  std::span<const TextTensor> offset_texts;
};

struct Outcome {
  // Null unless this wanted output is late.
  const Literal* LateOutput(size_t output) const {
    return output < late_outputs.size() && late_outputs[output] ? &*late_outputs[output] : nullptr;
  }

  absl::Status status;
  // By table. Empty unless the steps ran; an unknown key may still have failed the request.
  std::vector<int64_t> unknown_keys;
  std::vector<std::optional<Literal>> late_outputs;  // By wanted output, if any is late.
  std::vector<Literal> texts;  // That routines made, and that the outputs may point to.
  std::shared_ptr<const Snapshot> snapshot;  // Likewise. Null if no table has been updated.
};

// For one thread at a time.
class Executor {
 public:
  static absl::StatusOr<std::unique_ptr<Executor>> Create(const Backends& backends);

  Outcome Run(const Job& job);

  // Run in two halves, for a caller with something to do while the GPU works. Finish must follow a
  // Start that succeeded.
  absl::Status Start(const Job& job);
  Outcome Finish(const Job& job);

  // Queues the body of an ImageMap on the GPU, in the course of the job in hand.
  absl::Status RunInside(const Job& body, std::byte* gpu_memory);
  static int64_t BytesToRunInside(const Binding& body);

  const Backends& backends() const { return backends_; }
  Backend* backend(Device device) const { return backends_[device].get(); }
  Stream& stream(Device device) { return *streams_[device]; }

 private:
  explicit Executor(Backends backends) : backends_(std::move(backends)) {}

  // A job, and the memory that its binding's locations refer to.
  struct Frame {
    void* AddressOf(const Location& location) const;

    const Job& job;
    PerDevice<std::byte*> scratch;
    std::byte* gpu_coefficients;
    std::byte* gpu_texts = nullptr;
  };

  absl::Status BorrowMemory(const Job& job, int64_t text_bytes);
  Frame FrameOf(const Job& job) const;
  void PerformAll(const Frame& frame);
  void Perform(const Frame& frame, const Copy& copy);
  void Perform(const Frame& frame, const Launch& launch);
  void Perform(const Frame& frame, const MapImages& mapping);
  void Perform(const Frame& frame, const CallRoutine& call);
  Stream& StreamFor(Device device);
  absl::Status FirstFailure(const Frame& frame, const PerDevice<std::vector<StepStatus>>& all);
  absl::Status Explain(const Frame& frame, const Launch& launch, int slot);
  absl::StatusOr<std::string> FormatKey(const Frame& frame, const Launch& launch, DataType type,
                                        Word key);

  const Backends backends_;
  PerDevice<std::unique_ptr<Stream>> streams_;

  // Those of the last binding that had any, so that a run of equal shapes sends them once.
  DeviceMemory gpu_coefficients_;
  std::shared_ptr<const std::vector<std::byte>> sent_coefficients_;
  bool coefficients_in_use_ = false;  // Perhaps, by a job that was left running.

  // The state of the job in hand.
  PerDevice<DeviceMemory> scratch_;
  PerDevice<std::vector<StepStatus>> statuses_;
  std::shared_ptr<const Snapshot> snapshot_;
  std::byte* gpu_texts_ = nullptr;  // After the GPU's scratch.
  std::span<std::byte> arena_;      // For decoded images, after that.
  bool arena_in_use_ = false;
  bool download_pending_ = false;
  std::optional<Allowance> allowance_;
  std::vector<Literal> late_results_;
  std::vector<Literal> texts_;
  absl::Status error_;
};

}  // namespace fenc
