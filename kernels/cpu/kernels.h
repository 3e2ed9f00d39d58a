// Runs steps on the calling thread. Only a convolution allocates, for a copy of some of its
// weights.
//
// Highway compiles each kernel once for every instruction set and picks the best at run time. The
// arithmetic is the scalar code of kernels/core, in loops shaped for the compiler to vectorise, so
// that no formula is written twice.
#pragma once

#include <variant>

#include "kernels/core/step.h"

namespace fenc::cpu {

void Run(const LookupStep& step, const StepArgs& args);
void Run(const ColumnsStep& step, const StepArgs& args);
void Run(const MapStep& step, const StepArgs& args);
void Run(const PointwiseStep& step, const StepArgs& args);
void Run(const GatherStep& step, const StepArgs& args);
void Run(const AggregateStep& step, const StepArgs& args);
void Run(const MatMulStep& step, const StepArgs& args);
void Run(const FilterStep& step, const StepArgs& args);
void Run(const ConvolveStep& step, const StepArgs& args);
void Run(const SampleStep& step, const StepArgs& args);
void Run(const LrnStep& step, const StepArgs& args);
void Run(const ReduceStep& step, const StepArgs& args);
void Run(const ResampleStep& step, const StepArgs& args);
void Run(const HashStep& step, const StepArgs& args);
void Run(const ListStep& step, const StepArgs& args);
void Run(const BagStep& step, const StepArgs& args);

inline void Run(const Step& step, const StepArgs& args) {
  std::visit([&](const auto& kind) { Run(kind, args); }, step);
}

}  // namespace fenc::cpu
