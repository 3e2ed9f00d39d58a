#include "client/cli/terminal.h"

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace fenc::client {
namespace {

bool IsContinuationByte(char byte) { return std::countl_one(static_cast<uint8_t>(byte)) == 1; }

// Beyond ASCII: the C1 controls, and the marks that break a line or reverse its direction.
bool IsControl(uint32_t code_point) {
  return code_point < 0xA0 || (code_point >= 0x2028 && code_point <= 0x202E) ||
         (code_point >= 0x2066 && code_point <= 0x2069);
}

// The length of the character that starts `text`, or zero if it is not fit to print.
size_t PrintableLength(absl::string_view text) {
  constexpr uint32_t kSmallestOfLength[] = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<uint8_t>(text.front());
  if (absl::ascii_isprint(lead)) return 1;

  const size_t length = std::countl_one(lead);
  if (length < 2 || length > 4 || length > text.size()) return 0;
  uint32_t code_point = lead & (0x7FU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if (!IsContinuationByte(byte)) return 0;
    code_point = code_point << 6 | (byte & 0x3F);
  }
  const bool surrogate = code_point >= 0xD800 && code_point <= 0xDFFF;
  const bool valid = code_point >= kSmallestOfLength[length] && code_point <= 0x10FFFF;
  return valid && !surrogate && !IsControl(code_point) ? length : 0;
}

size_t CountCharacters(const std::string& text) {
  return text.size() - std::ranges::count_if(text, IsContinuationByte);
}

}  // namespace

std::string Printable(absl::string_view text) {
  std::string printable;
  while (!text.empty()) {
    const size_t length = PrintableLength(text);
    if (length > 0) {
      absl::StrAppend(&printable, text.substr(0, length));
    } else if (absl::ascii_isspace(text.front())) {
      printable += ' ';
    } else {
      absl::StrAppendFormat(&printable, "\\x%02x", static_cast<uint8_t>(text.front()));
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return printable;
}

std::string FormatTable(std::vector<TableRow> rows, absl::string_view indent) {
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
