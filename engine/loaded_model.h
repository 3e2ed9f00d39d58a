// What a Model refers to. Only the engine itself looks inside.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "engine/model.h"
#include "engine/onnx/model_files.h"
#include "engine/repository/scan.h"
#include "engine/runtime/program.h"
#include "engine/runtime/runtime.h"

namespace fenc {

// A model's inputs, or its outputs.
struct Ports {
  std::vector<TensorInfo> list;
  absl::flat_hash_map<std::string, int> positions;  // In the list, by name.
};

// The files that a model was loaded from, as they were then.
struct ModelOrigin {
  ModelSource source;
  std::map<std::filesystem::path, ModelFiles::File> files;
  std::string fingerprint;
  std::vector<std::filesystem::path> deltas;  // The files of the updates that it was built with.
  std::string update_id;                      // Of the last of them; see UpdatePosition.
};

struct LoadedModel {
  std::shared_ptr<Runtime> runtime;  // It comes first, as the programs' memory must go before it.
  mutable LatestSnapshot latest;
  std::unique_ptr<Program> main;
  std::unique_ptr<Program> on_cpu;         // If the main one uses the GPU, and need not.
  std::unique_ptr<Program> for_overrides;  // For a call that sends an input that has a default.
  std::optional<int64_t> gpu_min_bytes;    // Of inputs. It replaces the cost model.
  Ports inputs;
  Ports outputs;
  ModelOrigin origin;  // Empty unless it came from Engine::Load.
  mutable std::vector<std::atomic<int64_t>> unknown_keys;  // By table.
  DeviceMemory gpu_totals;  // More of them; see Job. Null if a step can fail.
};

}  // namespace fenc
