// What a Model refers to. Only the engine itself looks inside.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "engine/model.h"
#include "engine/runtime/program.h"
#include "engine/runtime/runtime.h"

namespace fenc {

// A model's inputs, or its outputs.
struct Ports {
  std::vector<TensorInfo> list;
  absl::flat_hash_map<std::string, int> positions;  // In the list, by name.
};

struct LoadedModel {
  std::shared_ptr<Runtime> runtime;  // It comes first, as the programs' memory must go before it.
  std::unique_ptr<Program> main;
  std::unique_ptr<Program> on_cpu;       // If the main one uses the GPU, and need not.
  std::optional<int64_t> gpu_min_bytes;  // Of inputs. It replaces the cost model.
  Ports inputs;
  Ports outputs;
};

}  // namespace fenc
