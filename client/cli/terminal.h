// Lays out text from a server or a file for a terminal.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/quote.h"

namespace fenc::client {

using TableRow = std::vector<std::string>;

// Printable cells in aligned columns, each line starting with `indent`.
std::string FormatTable(std::vector<TableRow> rows, std::string_view indent = "");

}  // namespace fenc::client
