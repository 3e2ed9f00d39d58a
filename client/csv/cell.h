// Converts between a cell's text and a tensor's element.
#pragma once

#include <string>
#include <string_view>

#include <absl/status/status.h>

#include "base/data_type.h"
#include "client/csv/options.h"

namespace fenc::client {

// An element is its little-endian bytes; or for BYTES its text, with no length before it.

// All but FP16 and BF16. The other functions take only such types.
bool FitsInCell(DataType type);

// An error's message is written to follow the cell's text.
absl::Status ParseCell(std::string_view cell, DataType type, DecimalMark mark,
                       std::string& element);

// A float gets the fewest digits that read back as the same float.
std::string FormatElement(std::string_view element, DataType type);

// Puts an apostrophe before text that a spreadsheet would run as a formula. Such text that has
// apostrophes before it already gets one more, so that no two texts come out alike.
std::string GuardText(std::string_view text);

}  // namespace fenc::client
