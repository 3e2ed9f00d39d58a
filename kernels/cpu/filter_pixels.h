// A tuned FilterStep that has no arithmetic around it, and whose channels lie side by side in both
// the input and the output, needs no gathers and no FP32 in between. Its vectors run across the
// channels of one pixel, straight from the input to the output.
#pragma once

#include "kernels/core/step.h"

namespace fenc::cpu {

// Runs the step if it is such a one, and if this way is the faster. Returns whether it did.
bool FilterByPixels(const FilterStep& step, const StepArgs& args);

}  // namespace fenc::cpu
