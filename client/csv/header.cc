#include "client/csv/header.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/csv/cell.h"
#include "client/csv/number.h"
#include "client/internal/errors.h"

namespace fenc::client {
namespace {

constexpr int64_t kLinesSearched = 50;
constexpr absl::string_view kSeparators = ",;\t|";  // The first wins a tie.

// Every way to read each of the first lines: earlier lines first, then those split more finely.
std::vector<Header> Candidates(const std::string& head) {
  std::vector<Header> candidates;
  for (const char separator : kSeparators) {
    RecordReader reader({.separator = separator, .trim = true, .strict = false}, head);
    for (Record record; reader.Next(record).value_or(false) && record.line <= kLinesSearched;) {
      record.cells.resize(record.FilledWidth());
      if (!record.cells.empty()) candidates.push_back({{.separator = separator}, record});
    }
  }
  std::ranges::sort(candidates, {}, [](const Header& header) {
    return std::tuple(header.record.line, -std::ssize(header.record.cells),
                      kSeparators.find(header.dialect.separator));
  });
  return candidates;
}

// Exporters turn "Dep Time" into Dep_Time, so the two must be alike.
std::string Fold(const std::string& name) {
  std::string folded = absl::AsciiStrToLower(absl::StripAsciiWhitespace(name));
  std::ranges::replace_if(folded, [](char c) { return c == ' ' || c == '-' || c == '.'; }, '_');
  return folded;
}

// Fills in the columns and returns the names that it lacks. An exact name beats a folded one.
absl::StatusOr<std::vector<std::string>> Match(Header& header,
                                               const std::vector<std::string>& names) {
  const std::vector<std::string>& cells = header.record.cells;
  std::map<std::string, std::vector<size_t>> positions;
  for (size_t i = 0; i < cells.size(); ++i) positions[Fold(cells[i])].push_back(i);
  std::vector<std::string> missing;
  for (const std::string& name : names) {
    std::vector<size_t> found = positions[Fold(name)];
    const auto inexact = [&](size_t i) { return cells[i] != name; };
    if (!std::ranges::all_of(found, inexact)) std::erase_if(found, inexact);
    if (found.size() > 1) {
      return Invalid("line %d: columns %d and %d are both called %s; rename one",
                     header.record.line, found[0] + 1, found[1] + 1, Quoted(name));
    }
    if (found.empty()) missing.push_back(name);
    header.columns.insert(header.columns.end(), found.begin(), found.end());
  }
  return missing;
}

std::optional<Header> InOrder(const std::vector<Header>& candidates, const WantedColumns& wanted) {
  const size_t count = wanted.names.size();
  const auto first = std::ranges::find_if(
      candidates, [&](const Header& header) { return header.record.cells.size() >= count; });
  if (first == candidates.end() || first->record.cells.size() != count) return std::nullopt;
  // A number, or an empty cell, means that this is data or a header with an index column.
  for (size_t i = 0; i < count; ++i) {
    const std::string& cell = first->record.cells[i];
    const bool numbered = wanted.may_be_numbered && cell == absl::StrCat(i);
    for (const DecimalMark mark : {DecimalMark::kPoint, DecimalMark::kComma}) {
      if (!numbered && ParseNumber<double>(cell, mark).ok()) return std::nullopt;
    }
  }
  Header header = *first;
  header.columns.resize(count);
  std::iota(header.columns.begin(), header.columns.end(), 0);
  header.by_name = false;
  return header;
}

// Spaces in a cell are data, unless the header shows that the file is padded with them.
Header WithPadding(Header header, const std::string& head) {
  Record plain;
  RecordReader reader(header.dialect, head.substr(header.record.offset));
  header.dialect.trim = !reader.Next(plain).value_or(false);
  plain.cells.resize(header.record.cells.size());
  header.dialect.trim |= plain.cells != header.record.cells;
  return header;
}

}  // namespace

absl::StatusOr<Header> FindHeader(const std::string& head, const WantedColumns& wanted) {
  std::vector<Header> candidates = Candidates(head);
  if (candidates.empty()) return Invalid("it is empty; expected a header that names the columns");
  const Header* closest = nullptr;
  std::vector<std::string> lacking;
  for (Header& header : candidates) {
    FENC_TRY_ASSIGN(std::vector<std::string> missing, Match(header, wanted.names));
    if (missing.empty()) return WithPadding(header, head);
    if (closest == nullptr || missing.size() < lacking.size() ||
        (closest->columns.empty() && closest->record.cells.size() == 1 &&
         header.record.cells.size() > 1)) {
      closest = &header;
      lacking = std::move(missing);
    }
  }
  // A header with only some of the names has a mistake in it, so its order is not trusted.
  if (wanted.or_in_order && closest->columns.empty()) {
    if (auto header = InOrder(candidates, wanted)) return WithPadding(*std::move(header), head);
  }
  return Invalid("line %d: no column %s among %s; %s", closest->record.line, ListNames(lacking),
                 ListNames(closest->record.cells), wanted.advice);
}

std::string ListNames(const std::vector<std::string>& names) {
  constexpr size_t kMaxNames = 12;
  std::string list;
  for (size_t i = 0; i < std::min(names.size(), kMaxNames); ++i) {
    absl::StrAppend(&list, i > 0 ? ", " : "", Quoted(names[i]));
  }
  if (names.size() > kMaxNames) absl::StrAppend(&list, " and ", names.size() - kMaxNames, " more");
  return list;
}

}  // namespace fenc::client
