// Cuts a FilterStep into the tiles that kernels/core/filter_tiles.h describes.
#pragma once

#include <vector>

#include "kernels/core/filter_step.h"

namespace fenc {

// Appends the tiles' table to the step's coefficients. A step that does not suit tiles gets none.
FilterTiles TileFilter(const FilterStep& step, std::vector<Word>& coefficients);

}  // namespace fenc
