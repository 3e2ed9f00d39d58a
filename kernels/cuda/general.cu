#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/kernels.h"

namespace fenc::cuda {
namespace {

template <typename GeneralStep>
__global__ void ComputeEach(const __grid_constant__ GeneralStep step,
                            const __grid_constant__ StepBuffers buffers) {
  ForEachElement(step.elements, [&](int64_t element) { step.Compute(element, buffers); });
}

template <typename GeneralStep>
void LaunchEach(const GeneralStep& step, const StepArgs& args, const Queue& queue) {
  const int blocks = BlocksFor(CeilDiv(step.elements, kBlockThreads), kBlockThreads, queue.limits);
  ComputeEach<<<blocks, kBlockThreads, 0, queue.stream>>>(step, args.buffers());
}

}  // namespace

void Launch(const PointwiseStep& step, const StepArgs& args, const Queue& queue) {
  LaunchEach(step, args, queue);
}
void Launch(const GatherStep& step, const StepArgs& args, const Queue& queue) {
  LaunchEach(step, args, queue);
}
void Launch(const MatMulStep& step, const StepArgs& args, const Queue& queue) {
  LaunchEach(step, args, queue);
}
void Launch(const AggregateStep& step, const StepArgs& args, const Queue& queue) {
  LaunchEach(step, args, queue);
}

}  // namespace fenc::cuda
