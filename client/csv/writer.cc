#include "client/csv/writer.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "client/csv/cell.h"
#include "client/csv/number.h"

namespace fenc::client {
namespace {

void AppendText(const std::string& guarded, std::string& out) {
  // Quotes also keep an empty cell from making a blank row, and spaces from being trimmed.
  if (!guarded.empty() && guarded.find_first_of("\",;|\t\r\n ") == std::string::npos) {
    out += guarded;
    return;
  }
  absl::StrAppend(&out, "\"", absl::StrReplaceAll(guarded, {{"\"", "\"\""}}), "\"");
}

}  // namespace

char SeparatorFor(const std::string& path) {
  return absl::EndsWithIgnoreCase(path, ".tsv") ? '\t' : ',';
}

std::string FormatHeader(const std::vector<std::string>& names, char separator) {
  std::string text;
  for (const std::string& name : names) {
    AppendText(GuardText(name), text);
    text += &name == &names.back() ? '\n' : separator;
  }
  return text;
}

std::string FormatRows(const std::vector<OutputColumn>& columns, size_t rows, char separator) {
  std::string text;
  for (size_t row = 0; row < rows; ++row) {
    for (const OutputColumn& column : columns) {
      const std::string_view element = column.elements[row];
      if (element.data() != nullptr && column.datatype != DataType::kBytes) {
        text += FormatElement(element, column.datatype);
      } else if (element.data() != nullptr) {
        // A number such as -5 is no formula, and a guard would turn it into text.
        const bool is_number =
            column.is_kept && (ParseNumber<double>(element, DecimalMark::kPoint).ok() ||
                               ParseNumber<double>(element, DecimalMark::kComma).ok());
        AppendText(is_number ? std::string(element) : GuardText(element), text);
      }
      text += &column == &columns.back() ? '\n' : separator;
    }
  }
  return text;
}

}  // namespace fenc::client
