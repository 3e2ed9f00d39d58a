// The syntax of a file of bearer tokens, which the server and its clients may share.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace fenc {

struct TokenLine {
  int number = 0;    // From 1.
  std::string text;  // Without the spaces around it. It may not be a valid token.
};

// The lines that are neither blank nor a # comment. A BOM and any kind of line end are accepted.
std::vector<TokenLine> TokenLines(std::string_view file);

// One word of printable ASCII.
bool IsToken(std::string_view text);

}  // namespace fenc
