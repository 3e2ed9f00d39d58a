// Checks a call's tensors against its model, one at a time. Model::Prepare is built on it. A server
// uses it directly, as it must check each tensor's type before it reads that tensor's data.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "engine/model.h"

namespace fenc {

// An input whose name and type have been accepted.
struct CallInput {
  // For any type but BYTES: fails unless its data has the right size.
  absl::Status CheckBytes(int64_t given) const;

  std::string_view name;
  int position = 0;  // Among the model's inputs, which those with defaults follow.
  TensorType type;
  int64_t bytes = 0;          // As steps read it, so with a pointer for each string.
  bool is_parameter = false;  // Some shape depends on its elements, so SetParameter needs them.
  bool holds_files = false;   // SetFiles needs them, on the host.
};

// The model must outlive both this and its call.
class CallBuilder {
 public:
  explicit CallBuilder(const Model& model);

  // Gives the output's element type. If none is added, all are wanted.
  absl::StatusOr<DataType> AddOutput(std::string_view name);
  size_t output_count() const;

  absl::StatusOr<CallInput> AddInput(std::string_view name, DataType datatype,
                                     std::span<const int64_t> shape);
  // It grows once an input that has a default is added.
  size_t input_count() const { return has_input_.size(); }
  void SetParameter(const CallInput& input, std::string elements);
  // `elements` are as steps read them, and must stay as they are until the call has run.
  void SetFiles(const CallInput& input, const void* elements);
  void SetFiles(const CallInput& input, std::span<const std::string_view> files);
  void SetPixelLimit(const PixelLimit& limit) { pixel_limit_ = limit; }

  // Without this, every tensor is in pageable memory.
  void SetMemories(Memories memories) { call_.signature_.memory = std::move(memories); }

  // Binds the call to the program that should answer it soonest, or to that of the `preferred`
  // device if there is a choice. It is refused if its outputs and
  // intermediate tensors would have more than `max_bytes`.
  absl::StatusOr<Call> Finish(int64_t max_bytes, std::optional<Device> preferred = {}) &&;

 private:
  absl::StatusOr<int> PositionOf(std::string_view input);
  absl::Status BindWithFiles(const Program& program, int64_t max_bytes);

  const LoadedModel& model_;
  const Program* main_;
  Call call_;
  std::vector<bool> has_input_;
  std::vector<bool> has_output_;
  std::vector<std::pair<int, std::string>> parameters_;  // With their inputs' positions.
  std::map<int, std::vector<std::string_view>> files_;
  PixelLimit pixel_limit_;
};

}  // namespace fenc
