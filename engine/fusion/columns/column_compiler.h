// Compiles the formulas of one tensor's columns (see column_trace.h) into the register programs of
// a ColumnsStep. With a = Log(x[0]), the columns [a, a * x[1], x[2]] become one program:
//
//   r0 = load x[0]
//   r0 = Log(r0)    stored as column 0
//   r1 = load x[1]
//   r0 = r0 * r1    stored as column 1
//
// Column 2 shares nothing and fits the fixed form of a PlainColumn, so it needs no program.
#pragma once

#include <optional>
#include <vector>

#include "engine/fusion/columns/column_trace.h"

namespace fenc {

struct ColumnPrograms {
  std::vector<PlainColumn> plain;
  std::vector<ColumnInstruction> instructions;
  std::vector<int32_t> starts;  // Each program's first instruction, and then the end.
};

// Columns that share a formula go in one program, which computes it once. Returns nothing if a
// program would need too many registers. Subtracts the number of formulas visited from
// `visits_left`, the caller's budget for fusion.
std::optional<ColumnPrograms> CompileColumns(const std::vector<Formula>& formulas,
                                             const std::vector<int>& columns, int64_t& visits_left);

}  // namespace fenc
