#include "client/csv/header.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <ranges>
#include <set>
#include <tuple>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "base/quote.h"
#include "base/status.h"
#include "client/csv/cell.h"
#include "client/csv/number.h"

namespace fenc::client {
namespace {

constexpr int64_t kLinesSearched = 50;
constexpr std::string_view kSeparators = ",;\t|";  // The first wins a tie.

// Such as ";;", which is a blank row under one separator and would be text under the others.
bool IsOnlySeparators(const std::string& cell) {
  return std::string_view(cell).find_first_not_of(kSeparators) == std::string_view::npos;
}

// A title may have quotes of its own, so a line with a bad one must not swallow those below it.
void AddCandidates(const std::string& head, char separator, std::vector<Header>& candidates) {
  const Dialect strict{.separator = separator, .trim = true};
  const Dialect lenient{.separator = separator, .trim = true, .strict = false};
  RecordReader reader(strict, head);
  size_t start = 0;  // Where in `head` the reader began.
  for (Record record;;) {
    const absl::StatusOr<bool> more = reader.Next(record);
    if (!more.value_or(true) || record.line > kLinesSearched) return;
    const size_t offset = start + record.offset;
    if (!more.ok()) {
      const size_t end = std::min(head.find_first_of("\r\n", offset), head.size());
      start = std::min(end + (head.compare(end, 2, "\r\n") == 0 ? 2 : 1), head.size());
      reader = RecordReader(strict, head.substr(start), nullptr, record.line + 1);
      RecordReader alone(lenient, head.substr(offset, end - offset), nullptr, record.line);
      alone.Next(record).IgnoreError();
    }
    record.offset = offset;
    record.cells.resize(record.FilledWidth());
    if (std::ranges::all_of(record.cells, IsOnlySeparators)) continue;
    candidates.push_back({{.separator = separator}, record});
  }
}

// Every way to read each of the first lines: earlier lines first, then those split more finely.
std::vector<Header> Candidates(const std::string& head) {
  std::vector<Header> candidates;
  for (const char separator : kSeparators) AddCandidates(head, separator, candidates);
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
  // Names that fold alike must match exactly, or one column would fill them all.
  std::map<std::string, std::set<std::string_view>> spellings;
  for (const std::string& name : names) spellings[Fold(name)].insert(name);
  std::vector<std::string> missing;
  for (const std::string& name : names) {
    std::vector<size_t> found = positions[Fold(name)];
    const auto inexact = [&](size_t i) { return cells[i] != name; };
    if (spellings[Fold(name)].size() > 1 || !std::ranges::all_of(found, inexact)) {
      std::erase_if(found, inexact);
    }
    if (found.size() > 1) {
      return Invalid("line ", header.record.line, ": columns ", found[0] + 1, " and ", found[1] + 1,
                     " are both called ", Quote(name), "; rename one");
    }
    if (found.empty()) missing.push_back(name);
    header.columns.insert(header.columns.end(), found.begin(), found.end());
  }
  return missing;
}

bool IsNumber(const std::string& cell) {
  return ParseNumber<double>(cell, DecimalMark::kPoint).ok() ||
         ParseNumber<double>(cell, DecimalMark::kComma).ok();
}

// A title can have the wanted names in it too. Then so does the next line, which is the header.
absl::StatusOr<Header> PastTitle(const Header& first, const std::vector<Header>& candidates,
                                 const std::vector<std::string>& names) {
  const auto line_of = [](const Header& header) { return header.record.line; };
  const auto below = std::ranges::upper_bound(candidates, first.record.line, {}, line_of);
  if (below == candidates.end()) return first;
  for (Header next : std::ranges::equal_range(candidates, below->record.line, {}, line_of)) {
    const auto missing = Match(next, names);
    if (!missing.ok() || !missing->empty()) continue;
    const std::vector<std::string>& cells = next.record.cells;
    if (cells.size() > first.record.cells.size()) return next;
    const auto is_value = [](const std::string& cell) { return !cell.empty() && IsNumber(cell); };
    if (std::ranges::any_of(cells, is_value)) break;
    return Invalid("lines ", first.record.line, " and ", next.record.line,
                   " could both be the header; remove one, or rename the column");
  }
  return first;
}

// One name can also be a value in a row of data, under a header that lacks it.
absl::Status CheckNotARow(const Header& header, const std::vector<Header>& candidates,
                          const WantedColumns& wanted) {
  if (wanted.names.size() > 1) return absl::OkStatus();
  const size_t width = header.record.cells.size();
  const Record* top = &header.record;
  for (const Header& above : std::views::reverse(candidates)) {
    if (above.record.line == top->line - 1 && above.record.cells.size() == width &&
        above.dialect.separator == header.dialect.separator) {
      top = &above.record;
    }
  }
  // Over a single column, a title is as wide as the rows.
  if (header.record.line - top->line <= (width == 1 ? 1 : 0)) return absl::OkStatus();
  return Invalid("line ", top->line, ": no column ", QuoteList(wanted.names), " among ",
                 QuoteList(top->cells), "; ", wanted.advice, ", or if line ", header.record.line,
                 " is the header, remove the lines above it");
}

std::optional<Header> InOrder(const std::vector<Header>& candidates, const WantedColumns& wanted) {
  const size_t count = wanted.names.size();
  const auto first = std::ranges::find_if(
      candidates, [&](const Header& header) { return header.record.cells.size() >= count; });
  if (first == candidates.end() || first->record.cells.size() != count) return std::nullopt;
  // A number, or an empty cell, means that this is data or a header with an index column. Only
  // 0, 1, 2... will do, which is how pandas names the columns of an array.
  for (size_t i = 0; i < count; ++i) {
    const std::string& cell = first->record.cells[i];
    if (cell != absl::StrCat(i) && IsNumber(cell)) return std::nullopt;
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
  const auto settle = [&](Header header) {
    const int64_t first_line = candidates.front().record.line;
    if (first_line < header.record.line) header.title_line = first_line;
    return WithPadding(std::move(header), head);
  };
  const Header* closest = nullptr;
  std::vector<std::string> lacking;
  for (Header& header : candidates) {
    FENC_ASSIGN_OR_RETURN(std::vector<std::string> missing, Match(header, wanted.names));
    if (missing.empty()) {
      FENC_RETURN_IF_ERROR(CheckNotARow(header, candidates, wanted));
      FENC_ASSIGN_OR_RETURN(Header chosen, PastTitle(header, candidates, wanted.names));
      return settle(std::move(chosen));
    }
    if (closest == nullptr || missing.size() < lacking.size() ||
        (closest->columns.empty() && closest->record.cells.size() == 1 &&
         header.record.cells.size() > 1)) {
      closest = &header;
      lacking = std::move(missing);
    }
  }
  // A header with only some of the names has a mistake in it, so its order is not trusted.
  if (wanted.or_in_order && closest->columns.empty()) {
    if (auto header = InOrder(candidates, wanted)) return settle(*std::move(header));
  }
  return Invalid("line ", closest->record.line, ": no column ", QuoteList(lacking), " among ",
                 QuoteList(closest->record.cells), "; ", wanted.advice);
}

}  // namespace fenc::client
