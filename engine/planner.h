// Turns a graph into a plan and the indexes that the plan needs. It needs no GPU.
#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include <absl/status/statusor.h>

#include "engine/graph/graph.h"
#include "engine/onnx/model_files.h"
#include "engine/plan/plan.h"

namespace fenc {

struct PlanOptions {
  Device device = Device::kCpu;
  std::optional<IndexKind> index;    // By default: sorted on the GPU, hash on the CPU.
  bool also_on_cpu = false;          // Beside a plan for the GPU, make one for the CPU.
  std::vector<std::string> outputs;  // If any, they replace the model's. See ChooseOutputs.
  TableOptions tables;
  ImageSettings images;  // Those that are set override the model's.
  // If a node with no GPU kernel is to be refused: the option that says so, which the error names.
  std::string_view strict_placement;
  bool (*has_cudnn)() = nullptr;  // Asked only by a model that could use it.
  bool delegate = true;           // Off for fuzzers, whose subject is fenc and not ONNX Runtime.
  bool fuse = true;               // Off only to check that fusion changes nothing.
  bool verify = false;            // Checks the plan after each pass, for tests and fuzzers.
};

absl::StatusOr<PlannedModel> MakePlan(Graph graph, const PlanOptions& options);

// The same for a graph that was read from `files`, which must match the checksums that it gives.
absl::StatusOr<PlannedModel> MakePlan(Graph graph, const PlanOptions& options,
                                      const ModelFiles& files);

// Reads an ONNX file, and does the above.
absl::StatusOr<PlannedModel> PlanFile(const std::filesystem::path& file,
                                      const PlanOptions& options);

}  // namespace fenc
