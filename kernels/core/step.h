// The kinds of work that back ends run, and what a run is given.
#pragma once

#include <cstdint>
#include <span>
#include <variant>

#include "kernels/core/dtype.h"
#include "kernels/core/map_step.h"
#include "kernels/core/reducer.h"
#include "kernels/core/table_view.h"
#include "kernels/core/window_step.h"

namespace fenc {

// Looks every element of the input up in the step's one table.
struct LookupStep {
  int64_t count = 0;
  DType key_type = DType::kInt64;
  DType value_type = DType::kInt64;
  int64_t default_value = 0;  // Sign-extended bits.
  bool unknown_fails = false;
};

// Reduces [outer, length, inner] to [outer, inner].
struct ReduceStep {
  DType type = DType::kFloat32;
  Reducer reducer = Reducer::kMax;
  int64_t outer = 0;
  int64_t length = 0;
  int64_t inner = 0;
};

using Step = std::variant<LookupStep, MapStep, WindowStep, ReduceStep>;

// What a step reports about one of its tables. All zero bytes mean nothing to report.
struct StepStatus {
  bool failed() const { return failure != 0; }
  int64_t first_failing_element() const { return static_cast<int64_t>(~failure); }

  uint64_t unknown_keys = 0;
  uint64_t failure = 0;  // The element's position inverted, so that the maximum is the first.
};

// The spans are in host memory; what they point to is on the device that runs the step, aligned to
// its elements. A step is never run to produce an empty output.
struct StepArgs {
  std::span<const void* const> inputs;
  std::span<void* const> outputs;
  std::span<const TableView> tables;
  StepStatus* status = nullptr;  // One for each table.
};

}  // namespace fenc
