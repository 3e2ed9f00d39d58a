// Warns of the ways in which an export may load and run, and yet differ from training.
#pragma once

#include "engine/plan/plan.h"

namespace fenc {

// The plan's features must have been named, and its nodes not yet fused.
void WarnOfLosses(Plan& plan, const TableOptions& options);

}  // namespace fenc
