// Chooses the value that a client sends for a missing integer or text.
//
// Every imputer that reads the column must take that value for missing. Every table that reads it
// must find its own missing key or, if it has none, no key at all.
#pragma once

#include <span>

#include "engine/hints/column_readers.h"
#include "engine/plan/plan.h"
#include "kernels/table/index.h"

namespace fenc {

// Fills in the inputs' hints about missing values. `indexes` are those of plan.tables.
void ChooseStandIns(const InputReaders& readers, std::span<const Index> indexes, Plan& plan);

}  // namespace fenc
