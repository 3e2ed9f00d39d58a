// Spells columns as the lines of a CSV file.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "client/csv/columns.h"

namespace fenc::client {

// A name that ends in .tsv gets tabs, any other commas.
char SeparatorFor(const std::string& path);

std::string FormatHeader(const std::vector<std::string>& names, char separator);
std::string FormatRows(const std::vector<OutputColumn>& columns, size_t rows, char separator);

}  // namespace fenc::client
