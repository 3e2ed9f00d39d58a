// Strings as Arrow lays them out, which a request may choose in place of the protocol's length
// prefixes: N + 1 offsets of 32 bits, from 0, and then all the bytes. "a" and "bc" are
//
//   00 00 00 00  01 00 00 00  03 00 00 00  a b c
//
// No string's place then depends on reading the one before it.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include <absl/status/status.h>

#include "base/text.h"

namespace fenc {

// The parameter of an input that chooses this layout. It also names the server's extension, and the
// property of a model that shows it.
inline constexpr char kTextOffsets[] = "fenc.text_offsets";

std::string ToOffsets(std::span<const Text> texts);

// Copies the strings of `raw` to `heap`, which is as large, and points `texts` at them. It fails
// unless `raw` holds exactly that many.
absl::Status FromOffsets(std::string_view raw, std::span<Text> texts, char* heap);

}  // namespace fenc
