// Runs a frame through a model: columns in, columns out.
//
// A model that is proved row-wise gets the rows in blocks, side by side. One thread reads a block,
// runs it and stores its outputs, so the block is never far from that thread's cache. Any other
// model gets all the rows in one call.
#pragma once

#include <span>

#include <absl/status/statusor.h>

#include "frames/column.h"
#include "frames/numbers.h"
#include "frames/output_frame.h"
#include "frames/row_model.h"

namespace fenc::frames {

// `columns` are those of `layout`, in its order. Of several faults, the error is that of the
// earliest block, whichever thread meets one first.
absl::StatusOr<OutputFrame> Transform(const RowModel& model, const InputLayout& layout,
                                      std::span<const Column> columns,
                                      std::span<const PortSchema> outputs, const ReadRules& rules);

// The cells of one row, with a guess for an output whose width only a call will tell.
int64_t CellsInRow(const InputLayout& layout, std::span<const PortSchema> outputs);

}  // namespace fenc::frames
