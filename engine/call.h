// One run of a model: inputs that have been checked, a device, and the outputs' shapes.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/types/span.h>

#include "base/tensor.h"
#include "base/tensor_type.h"
#include "engine/plan/signature.h"

namespace fenc {

class Program;
class TextDictionary;
struct Binding;
struct ImageWork;
struct Job;
struct LoadedModel;
struct Outcome;

// Model::Prepare makes one. It keeps its model alive, but not its inputs' data. It may run any
// number of times, on any threads.
class Call {
 public:
  Device device() const;

  // Of the outputs that are wanted, in the order that they were asked for.
  size_t output_count() const { return signature_.outputs.size(); }
  const std::string& output_name(size_t output) const;
  const TensorType& output_type(size_t output) const;
  int64_t output_bytes(size_t output) const;
  // Whether ONNX Runtime decides the size of an output as it runs. The two above then give that
  // output no elements.
  bool has_late_outputs() const;

  // Gives the outputs in new host memory, or in the engine's pinned memory if the options say so.
  // See below for the stream.
  absl::StatusOr<std::vector<Tensor>> Run(void* cuda_stream = nullptr) const;

  // Writes the outputs to the caller's buffers, which are in CallOptions::output_memory and have at
  // least output_bytes each. Text and late outputs are refused, as their sizes are not known
  // beforehand.
  //
  // If any tensor is in GPU memory, the work starts after what is queued on `cuda_stream`, a
  // cudaStream_t. It has finished when this returns, unless CallOptions::wait is false.
  absl::Status Run(absl::Span<const std::span<std::byte>> outputs,
                   void* cuda_stream = nullptr) const;

  // The rest is for fenc's own programs, which queue, merge and time calls on their own executors.

  const Program& program() const { return *program_; }
  const Binding& binding() const { return *binding_; }
  const Signature& signature() const { return signature_; }
  int64_t input_bytes() const;
  // What its work on each device would take one core, decoding included.
  PerDevice<std::chrono::duration<double, std::nano>> cpu_cost() const;
  int64_t working_host_bytes() const;

  // The same work on the same device, with its tensors in other memory. With `lengths`, those are
  // the sizes of the inputs' first axes. The result has no data of its own, and does not keep the
  // model alive.
  absl::StatusOr<Call> Relocated(Memories memories, std::span<const int64_t> lengths = {}) const;

  // For a relocated call that stands for these, in order: it takes their image files.
  void TakeFilesOf(std::span<const Call* const> calls);

  Job JobFor(std::span<void* const> outputs) const;
  Job JobFor(std::span<const void* const> inputs, std::span<void* const> outputs) const;

 private:
  friend class CallBuilder;
  friend class Model;

  Call() = default;

  absl::Status TakeOffsetTexts(std::span<const TensorView* const> inputs);
  absl::Status Bind(const Program& program, int64_t max_bytes);
  Outcome Execute(std::span<void* const> outputs, void* cuda_stream) const;

  std::shared_ptr<const LoadedModel> model_;
  Signature signature_;
  const Program* program_ = nullptr;
  std::shared_ptr<const Binding> binding_;
  std::shared_ptr<const ImageWork> images_;
  std::vector<const void*> inputs_;  // In the plan's order.
  std::vector<HostBuffer> texts_;    // The pointers to the inputs' strings.
  HostBuffer offset_texts_;          // TextTensors; see Job.
  std::span<const TextDictionary* const> dictionaries_;
  bool on_one_thread_ = false;
  bool waits_ = true;
  bool is_trial_ = false;  // Its unknown keys are neither counted nor refused.
  int64_t max_bytes_ = INT64_MAX;
  std::chrono::steady_clock::time_point deadline_ = std::chrono::steady_clock::time_point::max();
};

}  // namespace fenc
