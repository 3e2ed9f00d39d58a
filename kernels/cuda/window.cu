#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/kernels.h"

namespace fenc::cuda {
namespace {

// A thread for each output element: neighbouring threads read neighbouring channels.
template <typename Op, typename Index, typename T = typename Op::Element>
__global__ void Pool(const __grid_constant__ WindowStep step, const T* __restrict__ input,
                     T* __restrict__ output, int64_t* __restrict__ indices) {
  ForEachElement(static_cast<Index>(step.OutputElements()), [&](Index element) {
    const Window window(step, element);
    output[element] = window.Pool<Op>(input);
    if (indices != nullptr) indices[element] = window.IndexOfMax(input);
  });
}

template <typename Op, typename T = typename Op::Element>
void LaunchAs(const WindowStep& step, const StepArgs& args, const Queue& queue) {
  const int64_t elements = step.OutputElements();
  const int blocks = BlocksFor(CeilDiv(elements, kBlockThreads), kBlockThreads, queue.chip);
  void* indices = step.indices == WindowStep::Indices::kNone ? nullptr : args.outputs[1];
  WithIndexType(elements, [&](auto index) {
    Pool<Op, decltype(index)><<<blocks, kBlockThreads, 0, queue.stream>>>(
        step, static_cast<const T*>(args.inputs[0]), static_cast<T*>(args.outputs[0]),
        static_cast<int64_t*>(indices));
  });
}

}  // namespace

void Launch(const WindowStep& step, const StepArgs& args, const Queue& queue) {
  WithReducer<float>(step.reducer, step.type,
                     [&](auto op) { LaunchAs<decltype(op)>(step, args, queue); });
}

}  // namespace fenc::cuda
