// Puts users' text into messages and logs so that it stays text.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace fenc {

// In double quotes, on one line, valid UTF-8, and cut short if long.
std::string Quote(std::string_view text);

// The first few names, quoted, and how many more there are.
std::string QuoteList(std::span<const std::string> names);

// Protobuf strings and Prometheus labels must be UTF-8.
bool IsUtf8(std::string_view text);

}  // namespace fenc
