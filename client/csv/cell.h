// Converts between a cell's text and a tensor's element.

#ifndef FENC_CLIENT_CSV_CELL_H_
#define FENC_CLIENT_CSV_CELL_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "client/csv/options.h"
#include "client/datatype.h"
#include "client/tensor.h"

namespace fenc::client {

// An element is its little-endian bytes; or for BYTES its text, with no length before it.

// All but FP16 and BF16. The other functions take only such types.
bool FitsInCell(DataType type);

// An error's message is written to follow the cell's text.
absl::Status ParseCell(absl::string_view cell, DataType type, DecimalMark mark,
                       std::string& element);

// A float gets the fewest digits that read back as the same float.
std::string FormatElement(absl::string_view element, DataType type);

// The elements in row-major order, as views into `tensor`.
std::vector<absl::string_view> ElementsOf(const Tensor& tensor);

// Puts an apostrophe before text that a spreadsheet would run as a formula. Such text that has
// apostrophes before it already gets one more, so that no two texts come out alike.
std::string GuardText(absl::string_view text);

// In quotes and of a bounded length, for a message.
std::string Quoted(absl::string_view text);

}  // namespace fenc::client

#endif  // FENC_CLIENT_CSV_CELL_H_
