// Strings as Arrow lays them out, which a request may choose in place of the protocol's length
// prefixes: N + 1 offsets of 32 bits, from 0, and then all the bytes. "a" and "bc" are
//
//   00 00 00 00  01 00 00 00  03 00 00 00  a b c
//
// No string's place then depends on reading the one before it.
#pragma once

#include <span>
#include <string_view>

#include <absl/status/statusor.h>

#include "base/text.h"

namespace fenc {

// The parameter of an input that chooses this layout. It also names the server's extension, and the
// property of a model that shows it.
inline constexpr char kTextOffsets[] = "fenc.text_offsets";

// The bytes that the layout takes for these strings.
inline int64_t BytesAsOffsets(std::span<const Text> texts) {
  return int64_t{sizeof(uint32_t)} + BytesOfTexts(texts);
}

// `raw` has room for BytesAsOffsets, which must be under 4 GiB.
void ToOffsets(std::span<const Text> texts, char* raw);

// Copies the strings of `raw` to `heap`, which is as large, and points `texts` at them. It fails
// unless `raw` holds exactly that many.
absl::Status FromOffsets(std::string_view raw, std::span<Text> texts, char* heap);

// The same for offsets that lie apart from their bytes, and need not start at 0 or cover them all.
// `heap` has room for the bytes that they do cover, and for a length for each string.
absl::Status FromOffsets(const void* offsets, std::string_view bytes, std::span<Text> texts,
                         char* heap);

// Those bytes. It fails unless they are among `bytes`.
absl::StatusOr<std::string_view> BytesCovered(const void* offsets, size_t count,
                                              std::string_view bytes);

}  // namespace fenc
