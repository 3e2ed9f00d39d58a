#include "client/csv/reader.h"

#include <sys/stat.h>

#include <cerrno>
#include <fstream>
#include <memory>
#include <utility>

#include <absl/strings/match.h>
#include <absl/strings/str_format.h>

#include "base/quote.h"
#include "base/status.h"
#include "client/csv/cell.h"
#include "client/csv/number.h"

namespace fenc::client {
namespace {

constexpr size_t kHeadBytes = size_t{1} << 20;

absl::StatusOr<std::string> ReadHead(const std::string& path, std::istream& file) {
  std::string head(kHeadBytes, '\0');
  if (file) head.resize(file.read(head.data(), kHeadBytes).gcount());
  if (file.bad() || (file.fail() && !file.eof())) {
    return absl::ErrnoToStatus(errno, path + ": cannot read");
  }
  if (head.starts_with("\xEF\xBB\xBF")) head.erase(0, 3);
  if (head.starts_with("\xFF\xFE") || head.starts_with("\xFE\xFF") ||
      absl::StrContains(head.substr(0, 16), '\0')) {
    return Invalid(path, ": line 1: it is UTF-16 or not text; save it as CSV in UTF-8");
  }
  return head;
}

// Semicolons usually go with decimal commas, so there neither mark is taken for granted.
DecimalMark FindDecimalMark(const std::string& head, const Header& header) {
  if (header.dialect.separator == ',') return DecimalMark::kPoint;
  RecordReader reader(header.dialect, head.substr(0, head.find_last_of("\r\n")));
  for (Record row; reader.Next(row).value_or(false);) {
    for (const size_t column : header.columns) {
      if (column >= row.cells.size()) continue;
      const DecimalMark mark = MarkShownBy(row.cells[column]);
      if (mark != DecimalMark::kUnknown) return mark;
    }
  }
  return header.dialect.separator == ';' ? DecimalMark::kUnknown : DecimalMark::kPoint;
}

}  // namespace

CsvReader::CsvReader(std::string path, const CsvOptions& options, Header header,
                     RecordReader records)
    : RowReader({.path = std::move(path), .decimal = options.decimal}),
      options_(options),
      header_(std::move(header)),
      records_(std::move(records)) {
  if (struct stat facts = {}; stat(state_.path.c_str(), &facts) == 0) file_bytes_ = facts.st_size;
  for (const size_t column : header_.columns) state_.names.push_back(header_.record.cells[column]);
  if (!header_.by_name) {
    state_.first_row_doubt =
        absl::StrCat("; if line ", header_.record.line, " is a title, remove it");
  }
}

absl::StatusOr<CsvReader> CsvReader::Open(const std::string& path, const WantedColumns& wanted,
                                          const CsvOptions& options) {
  auto file = std::make_unique<std::ifstream>(path, std::ios::binary);
  FENC_ASSIGN_OR_RETURN(std::string head, ReadHead(path, *file));
  absl::StatusOr<Header> header = FindHeader(head, wanted);
  if (!header.ok()) return Invalid(path, ": ", header.status().message());
  header->dialect.trim |= options.trim_spaces;
  head.erase(0, header->record.offset);
  // One column shows no separator, and a spreadsheet with decimal commas does not quote them.
  const bool one_column = header->record.cells.size() == 1 && header->dialect.separator == ',' &&
                          head.find(',') >= head.find_first_of("\r\n");
  if (one_column && options.decimal == DecimalMark::kComma) header->dialect.separator = ';';

  CsvOptions settled = options;
  if (settled.decimal == DecimalMark::kUnknown) settled.decimal = FindDecimalMark(head, *header);
  CsvReader reader(path, settled, *header,
                   {header->dialect, std::move(head), std::move(file), header->record.line});
  const absl::Status skipped = reader.records_.Next(reader.row_).status();
  if (!skipped.ok()) return Invalid(path, ": ", skipped.message());
  return reader;
}

absl::StatusOr<bool> CsvReader::Next() {
  const size_t width = header_.record.cells.size();
  while (true) {
    const absl::StatusOr<bool> more = records_.Next(row_);
    if (!more.ok()) return Invalid(state_.path, ": ", more.status().message());
    if (!*more) return false;
    if (!row_.IsBlank()) break;
    // Only in a file of one column could an empty line be a row of missing values.
    if (width > 1 && row_.cells.size() == 1 && row_.cells[0].empty()) continue;
    if (options_.blank_rows == BlankRows::kKeep) {
      if (row_.cells.size() < width) row_.cells.resize(width);
      break;
    }
    if (options_.blank_rows == BlankRows::kSkip) continue;
    if (blank_rows_++ == 0) first_blank_line_ = row_.line;
  }
  // Dropping a row of missing values would put every later row against the wrong label.
  if (blank_rows_ > 0) {
    return Invalid(state_.path, ": line ", first_blank_line_,
                   ": a blank row has rows below it; pass --keep-blank-rows if it is a row of "
                   "missing values, or --skip-blank-rows if it is a gap");
  }
  ++state_.rows_read;
  state_.line = row_.line;
  if (row_.cells.size() < width || row_.FilledWidth() > width) {
    const bool split_number = width == 1 && header_.dialect.separator == ',' &&
                              row_.cells.size() == 2 && IsWholeNumber(row_.cells[1]);
    const char* advice = "quote any cell that holds the separator";
    if (split_number) advice = "if the comma is a decimal mark, pass --decimal comma";
    if (row_.cells.size() < width) advice = "complete the row or remove it";
    return Invalid(state_.path, ": line ", row_.line, ": ", row_.cells.size(),
                   " cells, but the header on line ", header_.record.line, " has ", width, "; ",
                   advice, Doubt());
  }
  if (row_.cells == header_.record.cells && width > 1 && header_.by_name) {
    return Invalid(state_.path, ": line ", row_.line, ": the header is repeated; remove it");
  }
  if (!header_.dialect.trim && first_padded_.empty()) NotePadding();
  return true;
}

void CsvReader::NotePadding() {
  for (size_t column = 0; column < header_.columns.size(); ++column) {
    const std::string& text = cell(column);
    if (!text.starts_with(' ') && !text.ends_with(' ')) continue;
    if (ParseNumber<double>(text, options_.decimal).ok()) continue;
    first_padded_ = DescribeCell(column);
    return;
  }
}

double CsvReader::fraction_read() const {
  if (file_bytes_ == 0) return 0;
  return static_cast<double>(records_.bytes_read()) / static_cast<double>(file_bytes_);
}

std::vector<std::string> CsvReader::Notes() const {
  std::vector<std::string> notes;
  if (header_.title_line > 0) {
    notes.push_back(
        absl::StrFormat("%s: line %d: took this as the header, and skipped from line %d",
                        state_.path, header_.record.line, header_.title_line));
  }
  if (!header_.by_name) {
    notes.push_back(absl::StrFormat("%s: line %d: took the columns in order: %s", state_.path,
                                    header_.record.line, QuoteList(header_.record.cells)));
  }
  if (blank_rows_ > 0) {
    notes.push_back(absl::StrFormat(
        "%s: line %d: skipped the blank rows at the end (%d); if they are rows of missing values, "
        "pass --keep-blank-rows",
        state_.path, first_blank_line_, blank_rows_));
  }
  if (!first_padded_.empty()) {
    notes.push_back(first_padded_ + " keeps its spaces; if they are padding, pass --trim-spaces");
  }
  return notes;
}

}  // namespace fenc::client
