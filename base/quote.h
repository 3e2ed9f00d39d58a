// Puts users' text into messages and logs so that it stays text.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace fenc {

// Valid UTF-8 on one line. Whitespace becomes spaces, and other control characters and stray bytes
// become \xNN, so that no text can move a terminal's cursor or forge a line of a log.
std::string Printable(std::string_view text);

// Printable, in double quotes, with quotes and line ends escaped, and cut short if long.
std::string Quote(std::string_view text);

// The first few names, quoted, and how many more there are.
std::string QuoteList(std::span<const std::string> names, size_t max_names = 10);

// Protobuf strings and Prometheus labels must be UTF-8.
bool IsUtf8(std::string_view text);

}  // namespace fenc
