// Reads an image's layout and range from what the model does with it.
#pragma once

#include "engine/plan/plan.h"

namespace fenc {

// Fills in the hints about images, for the ports where the model leaves no doubt. The nodes must be
// as they were parsed.
void FindImageHints(Plan& plan);

}  // namespace fenc
