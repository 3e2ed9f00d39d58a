#include "client/cli/terminal.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "base/quote.h"

namespace fenc::client {
namespace {

bool IsContinuationByte(char byte) { return std::countl_one(static_cast<uint8_t>(byte)) == 1; }

size_t CountCharacters(const std::string& text) {
  return text.size() - std::ranges::count_if(text, IsContinuationByte);
}

}  // namespace

std::string FormatTable(std::vector<TableRow> rows, std::string_view indent) {
  constexpr size_t kGap = 2;
  std::vector<size_t> widths;
  for (TableRow& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); ++column) {
      row[column] = Printable(row[column]);
      widths[column] = std::max(widths[column], CountCharacters(row[column]));
    }
  }
  std::string table;
  for (const TableRow& row : rows) {
    std::string line(indent);
    for (size_t column = 0; column < row.size(); ++column) {
      line.append(row[column]).append(widths[column] - CountCharacters(row[column]) + kGap, ' ');
    }
    absl::StrAppend(&table, absl::StripTrailingAsciiWhitespace(line), "\n");
  }
  return table;
}

}  // namespace fenc::client
