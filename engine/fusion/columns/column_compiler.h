// Turns the formulas of one tensor's columns into the programs of a ColumnsStep.
#pragma once

#include <optional>
#include <vector>

#include "engine/fusion/columns/column_trace.h"

namespace fenc {

struct ColumnPrograms {
  std::vector<PlainColumn> plain;
  std::vector<ColumnInstruction> instructions;
  std::vector<int32_t> starts;  // Of each program, and then the end.
};

// Columns that share a formula go in one program, which computes it once. Gives nothing if a
// program would need too many registers.
// It takes one from `visits_left` for each formula that the columns need.
std::optional<ColumnPrograms> CompileColumns(const std::vector<Formula>& formulas,
                                             const std::vector<int>& columns, int64_t& visits_left);

}  // namespace fenc
