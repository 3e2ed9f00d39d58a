#include "client/cli/verify_command.h"

#include <cmath>
#include <memory>
#include <utility>

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "base/quote.h"
#include "base/status.h"
#include "client/cli/file_binding.h"
#include "client/cli/progress.h"
#include "client/cli/terminal.h"
#include "client/csv/cell.h"
#include "client/csv/number.h"
#include "client/rows/open_rows.h"
#include "client/rows/pinned_model.h"

namespace fenc::client {
namespace {

constexpr int64_t kRowsShown = 10;
constexpr int kCellsShownPerRow = 5;

// `expected_bytes` is the number in `expected_cell`, rounded to T.
template <typename T>
bool FloatsMatch(std::string_view served_bytes, std::string_view expected_bytes,
                 std::string_view expected_cell, const VerifyArguments& limits) {
  T served = 0;
  T expected = 0;
  served_bytes.copy(reinterpret_cast<char*>(&served), sizeof(T));
  expected_bytes.copy(reinterpret_cast<char*>(&expected), sizeof(T));
  if (std::isnan(served) && std::isnan(expected)) return true;
  if (!std::isfinite(served) || !std::isfinite(expected)) return served == expected;
  // Codes and IDs often travel as floats. One that is off by one, or was rounded, is another one.
  if (served == std::trunc(served) && HasNoFraction(expected_cell)) {
    return served == expected && HasDigitsOf(expected_cell, served);
  }
  return std::abs(double{served} - expected) <= limits.atol + limits.rtol * std::abs(expected);
}

// Compares each batch with the next rows of the expected file.
class Comparison {
 public:
  Comparison(const VerifyArguments& arguments, std::string path)
      : arguments_(arguments), path_(std::move(path)) {}

  absl::Status Add(const RowBatch& batch) {
    FENC_ASSIGN_OR_RETURN(const Cells cells, Cells::Of(batch.columns));
    if (!expected_) FENC_RETURN_IF_ERROR(Open(NamesOf(cells.columns)));
    for (int64_t row = 0; row < RowsOf(batch.columns); ++row) {
      ++rows_;
      FENC_ASSIGN_OR_RETURN(const bool more, expected_->Next());
      if (more) {
        FENC_RETURN_IF_ERROR(CompareRow(
            cells.columns, row, batch.lines.empty() ? "-" : absl::StrCat(batch.lines[row])));
      }
    }
    return absl::OkStatus();
  }

  absl::Status Report(std::ostream& out) {
    for (bool more = true; more;) {
      FENC_ASSIGN_OR_RETURN(more, expected_->Next());
    }
    PrintNotes(*expected_);
    if (differing_ > 0) out << FormatTable(shown_) << std::flush;
    if (expected_->rows_read() != rows_) {
      return Invalid(arguments_.input, " has ", rows_, " rows, but ", path_, " has ",
                     expected_->rows_read(), "; both must hold the same rows, in order");
    }
    if (rows_ == 0) return Invalid(arguments_.input, " has no rows, so nothing was verified");
    if (differing_ > 0) return Invalid(differing_, " of ", rows_, " rows differ from ", path_);
    out << absl::StrFormat("%d of %d rows match %s\n", rows_, rows_, Printable(path_));
    return absl::OkStatus();
  }

 private:
  absl::Status Open(const std::vector<std::string>& names) {
    const std::vector<std::string>& named = arguments_.expect_columns;
    if (!named.empty() && named.size() != names.size()) {
      return Invalid("--expect-columns lists ", named.size(), ", but the model gives ",
                     names.size(), ": ", QuoteList(names));
    }
    const WantedColumns wanted{
        .names = named.empty() ? names : named,
        .or_in_order = named.empty(),
        .advice = absl::StrCat("list the ", names.size(), " to compare with --expect-columns")};
    FENC_ASSIGN_OR_RETURN(expected_, OpenRows(path_, wanted, arguments_.rows.csv));
    return absl::OkStatus();
  }

  absl::StatusOr<bool> Matches(size_t column, DataType type, std::string_view served) {
    if (absl::Status parsed = expected_->Parse(column, type, element_); !parsed.ok()) {
      // A number that the output's type cannot hold is a difference, not a fault in the file,
      // unless it looks like the served one: a report of those two would explain nothing.
      const auto number = ParseNumber<double>(expected_->cell(column), expected_->decimal());
      if (!number.ok()) return parsed;
      const auto other = ParseNumber<double>(FormatElement(served, type), DecimalMark::kPoint);
      if (other.ok() && *other == *number) return parsed;
      return false;
    }
    const std::string& cell = expected_->cell(column);
    if (type == DataType::kFp32) return FloatsMatch<float>(served, element_, cell, arguments_);
    if (type == DataType::kFp64) return FloatsMatch<double>(served, element_, cell, arguments_);
    return element_ == served || (type == DataType::kBytes && element_ == GuardText(served));
  }

  absl::Status CompareRow(const std::vector<OutputColumn>& columns, size_t row,
                          const std::string& line) {
    int differences = 0;
    for (size_t i = 0; i < columns.size(); ++i) {
      const auto& [name, type, elements, is_kept] = columns[i];
      FENC_ASSIGN_OR_RETURN(const bool matches, Matches(i, type, elements[row]));
      if (matches || ++differences > kCellsShownPerRow || differing_ >= kRowsShown) continue;
      const bool text = type == DataType::kBytes;
      shown_.push_back({absl::StrCat(rows_), line, expected_->name(i),
                        text ? Quote(expected_->cell(i)) : expected_->cell(i),
                        text ? Quote(elements[row]) : FormatElement(elements[row], type)});
    }
    if (differences > 0) ++differing_;
    return absl::OkStatus();
  }

  const VerifyArguments& arguments_;
  std::string path_;
  std::unique_ptr<RowReader> expected_;  // Opened once a reply has shown the columns.
  std::string element_;
  int64_t rows_ = 0;
  int64_t differing_ = 0;
  std::vector<TableRow> shown_ = {{"ROW", "INPUT LINE", "COLUMN", "EXPECTED", "SERVED"}};
};

}  // namespace

absl::Status RunVerify(const Client& client, const VerifyArguments& arguments, std::ostream& out) {
  FENC_ASSIGN_OR_RETURN(const auto model, PinnedModel::Open(client, arguments.model));
  FENC_ASSIGN_OR_RETURN(const CsvBinding expect, BindCsv(model->description(), arguments.expect));
  Comparison comparison(arguments, expect.path);
  const auto compare = [&](const RowBatch& batch) -> InOrder {
    return [&, batch] { return comparison.Add(batch); };
  };
  FENC_RETURN_IF_ERROR(
      StreamRows(*model, {{arguments.input}, arguments.rows, expect.outputs}, compare));
  return comparison.Report(out);
}

}  // namespace fenc::client
