// Launches steps on a CUDA stream. Nothing here allocates or synchronises.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <span>
#include <variant>

#include "kernels/core/step.h"

namespace fenc::cuda {

// The facts about a GPU that size a launch.
struct GpuLimits {
  int multiprocessors = 0;
  int threads_per_multiprocessor = 0;
  int shared_bytes_per_block = 0;  // The most that a kernel may opt in to.
  int64_t l2_bytes = 0;
};

struct Queue {
  GpuLimits limits;
  cudaStream_t stream = nullptr;
};

// Once for each device, before any launch on it. Fails if this build has no code for the device.
cudaError_t PrepareLookup(const GpuLimits& limits);

void Launch(const LookupStep& step, const StepArgs& args, const Queue& queue);
void Launch(const ColumnsStep& step, const StepArgs& args, const Queue& queue);
void Launch(const MapStep& step, const StepArgs& args, const Queue& queue);
void Launch(const PointwiseStep& step, const StepArgs& args, const Queue& queue);
void Launch(const GatherStep& step, const StepArgs& args, const Queue& queue);
void Launch(const AggregateStep& step, const StepArgs& args, const Queue& queue);
void Launch(const MatMulStep& step, const StepArgs& args, const Queue& queue);
void Launch(const FilterStep& step, const StepArgs& args, const Queue& queue);
void Launch(const ConvolveStep& step, const StepArgs& args, const Queue& queue);
void Launch(const SampleStep& step, const StepArgs& args, const Queue& queue);
void Launch(const LrnStep& step, const StepArgs& args, const Queue& queue);
void Launch(const ReduceStep& step, const StepArgs& args, const Queue& queue);
void Launch(const ResampleStep& step, const StepArgs& args, const Queue& queue);
void Launch(const HashStep& step, const StepArgs& args, const Queue& queue);
void Launch(const ListStep& step, const StepArgs& args, const Queue& queue);
void Launch(const BagStep& step, const StepArgs& args, const Queue& queue);
// One launch for all. `on_gpu` is a copy of the list.
void Launch(std::span<const ResampleImage> images, const ResampleImage* on_gpu, const Queue& queue);

inline cudaError_t Launch(const Step& step, const StepArgs& args, const Queue& queue) {
  std::visit([&](const auto& kind) { Launch(kind, args, queue); }, step);
  return cudaGetLastError();
}

}  // namespace fenc::cuda
