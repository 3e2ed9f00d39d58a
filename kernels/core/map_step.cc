#include "kernels/core/map_step.h"

#include <algorithm>

namespace fenc {

MapStep MapStep::Of(int element_size, std::span<const MapAxis> axes) {
  MapStep step{.element_size = element_size, .rank = 0};
  for (const MapAxis& axis : axes) {
    if (axis.size == 1) continue;
    if (step.rank > 0 && step.axes[step.rank - 1].stride == axis.size * axis.stride) {
      MapAxis& outer = step.axes[step.rank - 1];
      outer = {outer.size * axis.size, axis.stride};
    } else {
      step.axes[step.rank++] = axis;
    }
  }
  step.rank = std::max(step.rank, 1);
  return step;
}

int64_t MapStep::Elements() const {
  int64_t elements = 1;
  for (int axis = 0; axis < rank; ++axis) elements *= axes[axis].size;
  return elements;
}

}  // namespace fenc
