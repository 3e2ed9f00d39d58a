// Lays out text from a server or a file for a terminal.

#ifndef FENC_CLIENT_CLI_TERMINAL_H_
#define FENC_CLIENT_CLI_TERMINAL_H_

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace fenc::client {

// One line that a terminal shows and does not obey: line breaks and tabs become spaces, and other
// control characters and invalid UTF-8 become \xNN.
std::string Printable(absl::string_view text);

using TableRow = std::vector<std::string>;

// Printable cells in aligned columns, each line starting with `indent`.
std::string FormatTable(std::vector<TableRow> rows, absl::string_view indent = "");

}  // namespace fenc::client

#endif  // FENC_CLIENT_CLI_TERMINAL_H_
