#include "client/csv/writer.h"

#include <utility>

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

#include "base/status.h"
#include "client/csv/cell.h"

namespace fenc::client {
namespace {

void AppendText(std::string_view text, std::string& out) {
  const std::string guarded = GuardText(text);
  // Quotes also keep an empty cell from making a blank row, and spaces from being trimmed.
  if (!guarded.empty() && guarded.find_first_of("\",;|\t\r\n ") == std::string::npos) {
    out += guarded;
    return;
  }
  absl::StrAppend(&out, "\"", absl::StrReplaceAll(guarded, {{"\"", "\"\""}}), "\"");
}

}  // namespace

CsvWriter::CsvWriter(StagedFile file, char separator)
    : file_(std::move(file)), separator_(separator) {}

absl::StatusOr<CsvWriter> CsvWriter::Create(const std::string& path) {
  FENC_ASSIGN_OR_RETURN(StagedFile file, StagedFile::Create(path));
  return CsvWriter(std::move(file), absl::EndsWithIgnoreCase(path, ".tsv") ? '\t' : ',');
}

absl::Status CsvWriter::Append(const std::vector<OutputColumn>& columns, size_t rows) {
  std::string text;
  const auto end_cell = [&](const OutputColumn& column) {
    text += &column == &columns.back() ? '\n' : separator_;
  };
  if (!std::exchange(started_, true)) {
    for (const OutputColumn& column : columns) {
      AppendText(column.name, text);
      end_cell(column);
    }
  }
  for (size_t row = 0; row < rows; ++row) {
    for (const OutputColumn& column : columns) {
      if (column.datatype == DataType::kBytes) {
        AppendText(column.elements[row], text);
      } else {
        text += FormatElement(column.elements[row], column.datatype);
      }
      end_cell(column);
    }
  }
  return file_.Append(text);
}

}  // namespace fenc::client
