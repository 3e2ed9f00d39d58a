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
#include "kernels/core/hash_step.h"
#include "kernels/core/list_steps.h"
#include "kernels/core/lookup_step.h"
#include "kernels/core/lrn_step.h"
#include "kernels/core/map_step.h"
#include "kernels/core/reduce_step.h"
#include "kernels/core/resample_step.h"
#include "kernels/core/sample_step.h"
#include "kernels/core/table_view.h"

namespace fenc {

class TextDictionary;

using Step = std::variant<LookupStep, ColumnsStep, MapStep, PointwiseStep, GatherStep,
                          AggregateStep, MatMulStep, FilterStep, ReduceStep, ConvolveStep,
                          SampleStep, LrnStep, ResampleStep, HashStep, ListStep, BagStep>;

// The spans are in host memory; what they point to is on the device that runs the step, aligned to
// its elements. A step is never run to produce an empty output.
struct StepArgs {
  StepBuffers buffers() const {
    StepBuffers result{.output = outputs[0], .status = status, .coefficients = coefficients};
    std::ranges::copy(inputs, result.inputs.begin());
    return result;
  }

  BagBuffers BuffersOf(const BagStep& step) const {
    const auto input = [this](int i) {
      return i == kNoInput ? nullptr : static_cast<const std::byte*>(inputs[i]);
    };
    return {input(0),
            step.looks_up ? tables[step.lookup.table].added_vectors : nullptr,
            input(step.unknown_input),
            input(step.ids_input),
            input(step.lists.offsets_input),
            reinterpret_cast<const float*>(input(step.weights_input)),
            outputs[0],
            status,
            step.looks_up ? table_statuses + step.lookup.table : nullptr};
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
