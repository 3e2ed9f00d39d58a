#include <array>
#include <cstring>

#include "kernels/cpu/kernels.h"

namespace fenc::cpu {
namespace {

// Copies the two innermost axes.
template <typename T>
void CopyPlane(const T* __restrict input, MapAxis rows, MapAxis columns, T* __restrict output) {
  constexpr int64_t kWorthMemcpy = 64 / sizeof(T);
  if (columns.stride == 1 && columns.size >= kWorthMemcpy) {
    for (int64_t row = 0; row < rows.size; ++row) {
      std::memcpy(output + row * columns.size, input + row * rows.stride, columns.size * sizeof(T));
    }
  } else if (columns.size < rows.size && columns.size <= 4) {
    // A few channels would make a short inner loop; go along the pixels instead.
    for (int64_t column = 0; column < columns.size; ++column) {
      for (int64_t row = 0; row < rows.size; ++row) {
        output[row * columns.size + column] = input[row * rows.stride + column * columns.stride];
      }
    }
  } else {
    for (int64_t row = 0; row < rows.size; ++row) {
      for (int64_t column = 0; column < columns.size; ++column) {
        output[row * columns.size + column] = input[row * rows.stride + column * columns.stride];
      }
    }
  }
}

template <typename T>
void Copy(const MapStep& step, const T* input, T* output) {
  const MapAxis columns = step.axes[step.rank - 1];
  const MapAxis rows = step.rank > 1 ? step.axes[step.rank - 2] : MapAxis{};
  std::array<int64_t, kMaxStepAxes> position{};
  int64_t offset = 0;
  for (const T* end = output + step.Elements(); output < end; output += rows.size * columns.size) {
    CopyPlane(input + offset, rows, columns, output);
    for (int axis = step.rank - 3; axis >= 0; --axis) {
      offset += step.axes[axis].stride;
      if (++position[axis] < step.axes[axis].size) break;
      offset -= step.axes[axis].size * step.axes[axis].stride;
      position[axis] = 0;
    }
  }
}

}  // namespace

void Run(const MapStep& step, const StepArgs& args) {
  const MapAxis outer = step.axes[0];
  const auto [begin, end] = args.share.Of(outer.size);
  MapStep mine = step;
  mine.axes[0].size = end - begin;
  mine.offset += begin * outer.stride;
  const int64_t first = step.Elements() / outer.size * begin;
  WithBitsOfSize(step.element_size, [&]<typename T>(T) {
    Copy(mine, static_cast<const T*>(args.inputs[0]) + mine.offset,
         static_cast<T*>(args.outputs[0]) + first);
  });
}

}  // namespace fenc::cpu
