// Runs a FilterStep that has tiles; kernels/core/filter_tiles.h says how.
#pragma once

#include "kernels/cuda/kernels.h"

namespace fenc::cuda {

// False if the step has no tiles, or its tensors are not aligned for them.
bool LaunchTiles(const FilterStep& step, const StepArgs& args, const Queue& queue);

}  // namespace fenc::cuda
