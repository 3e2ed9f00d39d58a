#include "client/table/column_type.h"

#include <algorithm>
#include <cmath>

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include "base/status.h"
#include "client/csv/number.h"
#include "kernels/core/key.h"

namespace fenc::client {
namespace {

constexpr int64_t kExactInDouble = int64_t{1} << 53;

// Whether it is a number but for what a spreadsheet adds for show.
bool IsFormattedNumber(std::string_view cell) {
  if (cell.find_first_of("0123456789") == std::string_view::npos) return false;
  // Addresses and versions have several points, but not in groups of three.
  if (std::ranges::count(cell, '.') > 1 && cell.size() - cell.rfind('.') != 4 &&
      cell.find(',') == std::string_view::npos) {
    return false;
  }
  return IsWholeNumber(absl::StrReplaceAll(cell, {{",", ""},
                                                  {".", ""},
                                                  {" ", ""},
                                                  {"'", ""},
                                                  {"%", ""},
                                                  {"$", ""},
                                                  {"€", ""},
                                                  {"£", ""},
                                                  {"(", ""},
                                                  {")", ""},
                                                  {"\u00A0", ""},
                                                  {"\u202F", ""},
                                                  {"\u2019", ""},
                                                  {"\u2212", "-"}}));
}

}  // namespace

ColumnSurvey::Kind ColumnSurvey::KindOf(std::string_view cell, DecimalMark mark) {
  cell = absl::StripAsciiWhitespace(cell);
  if (IsWholeNumber(cell)) {
    const absl::StatusOr<int64_t> value = ParseNumber<int64_t>(cell, mark);
    const bool padded = cell.size() > 1 && cell[cell[0] == '-' ? 1 : 0] == '0' && cell != "-0";
    if (!value.ok() || padded || cell[0] == '+') return kCode;
    return *value > kExactInDouble || *value < -kExactInDouble ? kLongInteger : kInteger;
  }
  if (IsMissing(cell)) return kMissing;
  if (const absl::StatusOr<double> real = ParseNumber<double>(cell, mark); real.ok()) {
    // Spreadsheets write integers of twelve digits or more as 1.23457E+11.
    return std::isfinite(*real) && std::abs(*real) >= 1e11 && *real == std::trunc(*real)
               ? kFormatted
               : kReal;
  }
  return IsFormattedNumber(cell) ? kFormatted : kText;
}

void ColumnSurvey::Add(const RowReader& reader, size_t column) {
  stored_ = reader.stored_type(column);
  if (stored_) return;
  const Kind kind = KindOf(reader.cell(column), reader.decimal());
  if (counts_[kind]++ == 0) first_[kind] = reader.DescribeCell(column);
}

absl::StatusOr<DataType> ColumnSurvey::Type(std::string_view flag) const {
  if (stored_)
    return IsLookupType(*stored_) || stored_ == DataType::kUint64 ? *stored_ : DataType::kInt64;
  const auto doubt = [&](Kind kind, std::string_view problem, std::string_view types) {
    return Invalid(first_[kind], " ", problem, "; correct it, or pass ", flag, " ", types);
  };
  const int64_t numbers =
      counts_[kInteger] + counts_[kLongInteger] + counts_[kReal] + counts_[kFormatted];
  if (counts_[kText] > 0 && counts_[kText] < numbers) {
    return doubt(kText, "is text in a column of numbers", "string");
  }
  if (counts_[kText] > 0 || counts_[kCode] > 0 || numbers == 0) return DataType::kBytes;
  if (counts_[kFormatted] > 0) {
    return doubt(kFormatted, "is a formatted, rounded or ambiguous number",
                 "string or double, with --decimal if need be");
  }
  if (counts_[kReal] == 0) {
    if (counts_[kMissing] == 0) return DataType::kInt64;
    return doubt(kMissing, "is missing in a column of integers", "double or string");
  }
  if (counts_[kLongInteger] == 0) return DataType::kFp64;
  return doubt(kReal, "is a float among integers too long for one", "int64 or string");
}

DataType ColumnSurvey::NullableType() const {
  const int64_t integers = counts_[kInteger] + counts_[kLongInteger];
  if (counts_[kText] + counts_[kCode] + counts_[kFormatted] > 0 || integers + counts_[kReal] == 0)
    return DataType::kBytes;
  if (counts_[kReal] == 0) return DataType::kInt64;
  return counts_[kLongInteger] == 0 ? DataType::kFp64 : DataType::kBytes;
}

}  // namespace fenc::client
