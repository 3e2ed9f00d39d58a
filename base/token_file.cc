#include "base/token_file.h"

#include <algorithm>

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

namespace fenc {

std::vector<TokenLine> TokenLines(std::string_view file) {
  const std::string text =
      absl::StrReplaceAll(absl::StripPrefix(file, "\xEF\xBB\xBF"), {{"\r\n", "\n"}, {"\r", "\n"}});
  std::vector<TokenLine> lines;
  int number = 0;
  for (std::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (!line.empty() && line.front() != '#') lines.push_back({number, std::string(line)});
  }
  return lines;
}

bool IsToken(std::string_view text) { return std::ranges::all_of(text, absl::ascii_isgraph); }

}  // namespace fenc
