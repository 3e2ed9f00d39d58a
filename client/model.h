// How a model is named, and what a server says about it.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include <absl/time/time.h>

#include "base/data_type.h"
#include "base/tensor.h"
#include "base/tensor_type.h"

namespace fenc::client {

using fenc::DataType;
using fenc::Tensor;

// Outermost dimension first. Empty for a scalar.
using Shape = std::vector<int64_t>;

struct ModelId {
  std::string name;
  std::string version;  // Empty lets the server choose.
};

// One row of the repository's index.
struct ModelStatus {
  std::string name;
  std::string version;
  std::string state;   // "READY", "LOADING", "UNAVAILABLE", or whatever else the server reports.
  std::string reason;  // Why it is not ready.
};

// One input or output of a model.
struct TensorSpec {
  TensorType type() const { return {datatype, {shape.begin(), shape.end()}}; }

  std::string name;
  DataType datatype = DataType::kBytes;
  Shape shape;  // -1 where each request chooses.
};

struct ModelDescription {
  std::string name;
  std::vector<std::string> versions;
  std::string platform;
  std::vector<TensorSpec> inputs;
  std::vector<TensorSpec> outputs;
  std::map<std::string, std::string> properties;
};

// How many requests passed through a stage, and the time that they spent there in all.
struct StageStatistics {
  uint64_t count = 0;
  absl::Duration total;
};

// One version's figures since it was loaded.
struct ModelStatistics {
  ModelId model;
  absl::Time last_inference;  // The Unix epoch if there was none.
  uint64_t rows = 0;
  uint64_t executions = 0;  // Requests that are merged share one.
  StageStatistics success;
  StageStatistics fail;
  StageStatistics queue;
  StageStatistics compute_input;
  StageStatistics compute_infer;
  StageStatistics compute_output;
};

// The property in which a fenc server gives the model's plan, as JSON.
inline constexpr char kPlanProperty[] = "fenc.plan";
// The property, and the parameter of an inference, in which it gives the model's fingerprint.
inline constexpr char kFingerprintProperty[] = "fenc.fingerprint";
// The number of the last update that its tables have, and the time since that was written.
inline constexpr char kUpdateProperty[] = "fenc.update";
inline constexpr char kUpdateAgeProperty[] = "fenc.update_age_seconds";

}  // namespace fenc::client
