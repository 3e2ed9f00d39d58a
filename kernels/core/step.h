// The kinds of work that back ends run, and what a run is given.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <variant>

#include "base/data_type.h"
#include "base/share.h"
#include "kernels/core/columns_step.h"
#include "kernels/core/convolve_step.h"
#include "kernels/core/filter_step.h"
#include "kernels/core/general_steps.h"
#include "kernels/core/lrn_step.h"
#include "kernels/core/map_step.h"
#include "kernels/core/reduce_step.h"
#include "kernels/core/resample_step.h"
#include "kernels/core/sample_step.h"
#include "kernels/core/table_view.h"

namespace fenc {

class TextDictionary;

// Looks every element of the input up in one table.
struct LookupStep {
  int64_t count = 0;
  DataType key_type = DataType::kInt64;
  DataType value_type = DataType::kInt64;
  int64_t default_value = 0;  // Sign-extended bits.
  bool unknown_fails = false;
  int table = 0;
};

using Step = std::variant<LookupStep, ColumnsStep, MapStep, PointwiseStep, GatherStep,
                          AggregateStep, MatMulStep, FilterStep, ReduceStep, ConvolveStep,
                          SampleStep, LrnStep, ResampleStep>;

// The spans are in host memory; what they point to is on the device that runs the step, aligned to
// its elements. A step is never run to produce an empty output.
struct StepArgs {
  StepBuffers buffers() const {
    StepBuffers result{.output = outputs[0], .status = status, .coefficients = coefficients};
    std::ranges::copy(inputs, result.inputs.begin());
    return result;
  }

  std::span<const void* const> inputs;
  std::span<void* const> outputs;
  std::span<const TableView> tables;           // All of the model's.
  const TableView* resident_tables = nullptr;  // The same, on the device.
  StepStatus* table_statuses = nullptr;        // One for each table.
  StepStatus* status = nullptr;                // For failures that concern no table.
  const void* coefficients = nullptr;          // Tap tables and constants for these shapes.
  void* workspace = nullptr;
  Share share;  // A CPU kernel makes only this share of the output.
  std::span<const TextDictionary* const> dictionaries;  // Those that text keys may point into.
};

}  // namespace fenc
