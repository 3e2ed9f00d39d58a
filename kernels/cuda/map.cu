#include <cstdint>

#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/kernels.h"

namespace fenc::cuda {
namespace {

template <typename T, typename Index>
__global__ void Copy(const __grid_constant__ MapStep step, Index elements,
                     const T* __restrict__ input, T* __restrict__ output) {
  ForEachElement(elements, [&](Index element) {
    Index rest = element;
    int64_t offset = 0;
    for (int axis = step.rank - 1; axis > 0; --axis) {
      const auto size = static_cast<Index>(step.axes[axis].size);
      offset += rest % size * step.axes[axis].stride;
      rest /= size;
    }
    output[element] = input[offset + rest * step.axes[0].stride];
  });
}

// Treats neighbouring elements as one, up to 16 bytes, where they move together.
MapStep Widen(MapStep step, uintptr_t addresses) {
  MapAxis& inner = step.axes[step.rank - 1];
  const auto is_even = [](const MapAxis& axis) { return axis.stride % 2 == 0; };
  while (step.element_size < 16 && addresses % (step.element_size * 2) == 0 && inner.stride == 1 &&
         inner.size % 2 == 0 && step.offset % 2 == 0 &&
         std::all_of(step.axes.data(), &inner, is_even)) {
    step.element_size *= 2;
    inner.size /= 2;
    step.offset /= 2;
    for (int axis = 0; axis < step.rank - 1; ++axis) step.axes[axis].stride /= 2;
  }
  return step;
}

template <typename T>
void LaunchAs(const MapStep& step, const StepArgs& args, const Queue& queue) {
  const int64_t elements = step.Elements();
  const int blocks = BlocksFor(CeilDiv(elements, kBlockThreads), kBlockThreads, queue.limits);
  WithIndexType(elements, [&](auto index) {
    Copy<<<blocks, kBlockThreads, 0, queue.stream>>>(
        step, decltype(index)(elements), static_cast<const T*>(args.inputs[0]) + step.offset,
        static_cast<T*>(args.outputs[0]));
  });
}

}  // namespace

void Launch(const MapStep& step, const StepArgs& args, const Queue& queue) {
  const MapStep wide = Widen(step, reinterpret_cast<uintptr_t>(args.inputs[0]) |
                                       reinterpret_cast<uintptr_t>(args.outputs[0]));
  if (wide.element_size == 16) return LaunchAs<uint4>(wide, args, queue);
  WithBitsOfSize(wide.element_size,
                 [&](auto bits) { LaunchAs<decltype(bits)>(wide, args, queue); });
}

}  // namespace fenc::cuda
