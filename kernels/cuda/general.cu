#include "kernels/core/hashes.h"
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

struct Hashing : HashStep {
  __device__ void Compute(int64_t element, const StepBuffers& buffers) const {
    HashElement(function, buffers.inputs[0], element, buffers.output);
  }
};

}  // namespace

void Launch(const HashStep& step, const StepArgs& args, const Queue& queue) {
  LaunchEach(Hashing{step}, args, queue);
}

void Launch(const ListStep& step, const StepArgs& args, const Queue& queue) {
  if (step.kind == ListStep::Kind::kCount)
    cudaMemsetAsync(args.outputs[0], 0, step.elements * step.width * SizeOf(step.type),
                    queue.stream);
  LaunchEach(step, args, queue);
}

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
