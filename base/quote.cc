#include "base/quote.h"

#include <algorithm>
#include <bit>
#include <cstdint>

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>
#include <utf8_validity.h>

namespace fenc {
namespace {

// Beyond ASCII: the C1 controls, and the marks that break a line or reverse its direction. UTF-8
// sorts as its code points do.
bool IsControl(std::string_view character) {
  const auto within = [&](std::string_view first, std::string_view last) {
    return first <= character && character <= last;
  };
  // NOLINTNEXTLINE(misc-misleading-bidirectional): they are escaped.
  return within("\u0080", "\u009F") || within("\u2028", "\u202E") || within("\u2066", "\u2069");
}

// The length of the character that starts `text`, or zero if it is not fit to print.
size_t PrintableLength(std::string_view text) {
  if (absl::ascii_isprint(text.front())) return 1;
  // The first byte of a longer character has a leading one for each of its bytes.
  const std::string_view character =
      text.substr(0, std::countl_one(static_cast<uint8_t>(text.front())));
  return IsUtf8(character) && !IsControl(character) ? character.size() : 0;
}

}  // namespace

std::string Printable(std::string_view text) {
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

std::string Quote(std::string_view text) {
  constexpr size_t kMaxBytes = 120;
  const std::string escaped = absl::StrReplaceAll(
      text.substr(0, kMaxBytes),
      {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}, {"\r", "\\r"}, {"\t", "\\t"}});
  return absl::StrCat("\"", Printable(escaped), text.size() > kMaxBytes ? "\"..." : "\"");
}

std::string QuoteList(std::span<const std::string> names, size_t max_names) {
  if (names.empty()) return "none";
  std::string list;
  for (const std::string& name : names.first(std::min(names.size(), max_names))) {
    absl::StrAppend(&list, list.empty() ? "" : ", ", Quote(name));
  }
  if (names.size() > max_names) absl::StrAppend(&list, " and ", names.size() - max_names, " more");
  return list;
}

bool IsUtf8(std::string_view text) { return utf8_range::IsStructurallyValid(text); }

}  // namespace fenc
