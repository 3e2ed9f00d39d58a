// Reads a column's numbers as the type of a model's input, if nothing is lost on the way.
#pragma once

#include <cstdint>

#include <absl/status/status.h>

#include "base/quote.h"
#include "base/status.h"
#include "frames/column.h"
#include "frames/schema.h"

namespace fenc::frames {

struct ReadRules {
  // Lets a number round to a float input's precision, unless it is a whole number and a key.
  bool rounds = false;
  const char* rounding_option = "round=True";  // What users know that as.
  int64_t first_row = 0;                       // The number by which errors call the first row.
};

template <typename... Parts>
absl::Status CellError(const Column& column, const ReadRules& rules, int64_t row,
                       const Parts&... problem) {
  return Invalid("column ", Quote(column.name()), ", row ",
                 rules.first_row + column.FrameRowOf(row), ": ", problem...);
}

// For a null that has no stand-in.
absl::Status NullError(const Column& column, const ReadRules& rules, int64_t row);

// Writes the rows to `target`, `stride` elements apart. A NaN for an integer input is a null, as
// that is how pandas keeps one among integers.
absl::Status ReadNumbers(const Column& column, const InputColumn& input, const ReadRules& rules,
                         int64_t first, int64_t count, void* target, int64_t stride);

// Turns the position of each NaN into kNull.
void MarkNans(const Column& column, const Run& run, int64_t* positions);

}  // namespace fenc::frames
