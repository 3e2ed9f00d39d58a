// Recognises the formulas that the columns kernels run without their interpreter.
#pragma once

#include <optional>
#include <vector>

#include "engine/fusion/columns/column_trace.h"

namespace fenc {

// The result's `input` is a ValueId, as in a formula's load, and it has no output column yet.
std::optional<PlainColumn> MatchPlainColumn(const std::vector<Formula>& formulas, int id);

}  // namespace fenc
