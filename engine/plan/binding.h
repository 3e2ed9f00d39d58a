// A plan made concrete for one request's shapes: steps with sizes, copies, and buffer offsets.
#pragma once

#include <cstdint>
#include <utility>
#include <variant>
#include <vector>

#include <absl/status/statusor.h>

#include "engine/plan/cost.h"
#include "engine/plan/plan.h"
#include "engine/plan/signature.h"
#include "kernels/core/step.h"

namespace fenc {

struct Location {
  enum class Space : uint8_t {
    kInput,
    kOutput,
    kConstant,
    kEvaluated,
    kCoefficients,
    kScratch,
    kGpuText
  };

  bool operator==(const Location&) const = default;

  Space space = Space::kScratch;
  Device device = Device::kCpu;
  int64_t at = 0;  // Which input, wanted output, constant, evaluated value or text; or an offset.
  bool pinned = false;
};

struct Copy {
  Location from;
  Location to;
  int64_t bytes = 0;
};

struct Launch {
  // Whether it may meet an unknown key, or an index or offset that is out of range.
  bool MayFail() const { return !node->tables.empty() || status.has_value(); }

  const PlanNode* node = nullptr;
  Step step;
  std::vector<Location> inputs;
  std::vector<Location> outputs;
  std::optional<Location> coefficients;
  std::optional<Location> workspace;
  Cost cpu_cost{};            // On whichever device it runs.
  std::optional<int> status;  // For a step that can fail without a table: its StepStatus.
};

// Runs an ImageMap. The files, and what their sizes decide, come with each job.
struct MapImages {
  const PlanNode* node = nullptr;
  Operands inputs;
  Location output;
};

struct CallRoutine {
  const PlanNode* node = nullptr;
  Types input_types;
  Types output_types;
  std::vector<Location> inputs;
  std::vector<Location> outputs;
  Cost cpu_cost{};
};

// An input or a constant of text that a step on the GPU reads.
struct GpuText {
  Location source;
  int64_t count = 0;
};

using Action = std::variant<Copy, Launch, MapImages, CallRoutine>;

// It points into its plan.
struct Binding {
  bool uses_gpu() const { return scratch_bytes.cuda > 0; }
  absl::Status CheckBytesMade(int64_t max_bytes) const;
  int64_t HeldBytes() const;  // By the binding itself.

  // An executor keeps this much on the GPU from one request to the next. More go with each request.
  static constexpr int64_t kMaxCoefficientBytes = 1 << 20;
  std::vector<Action> actions;
  Types outputs;  // Those wanted.
  std::vector<int64_t> output_bytes;
  // For each of them that is late, and so is empty here: its place among its routine's outputs.
  std::vector<std::pair<size_t, size_t>> late_outputs;
  std::optional<HostBuffer> known_output;  // The first one's elements, if they need no step.
  int64_t input_bytes = 0;
  int64_t bytes_made = 0;             // Of the outputs and intermediate tensors.
  std::vector<HostBuffer> evaluated;  // The results of shape arithmetic, and coefficients.
  std::shared_ptr<std::vector<std::byte>> gpu_coefficients;
  std::vector<GpuText> gpu_texts;
  std::vector<bool> is_text_read_on_host;  // By input.
  // One for every table of the plan, one for each other step that may fail, and last, if the GPU
  // may read text, one for its offsets.
  int statuses = 0;
  // Each device's scratch starts with the statuses. It is 0 for a
  // device that has no part in the request.
  PerDevice<int64_t> scratch_bytes;
  PerDevice<Cost> cpu_cost;             // Of the steps that are on each device.
  std::vector<int64_t> keys_looked_up;  // By table.
};

// If its tensors would have more than `max_bytes` in all, it is refused before any step is
// lowered.
absl::StatusOr<Binding> Bind(const Plan& plan, const Signature& signature,
                             int64_t max_bytes = INT64_MAX);

}  // namespace fenc
