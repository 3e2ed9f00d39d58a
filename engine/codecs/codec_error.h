// How errors leave libpng and libjpeg, whose error handlers must not return.
//
// Both have simpler interfaces that return errors, but those lose too much. libpng's changes the
// values of 16-bit files, which it takes for linear light. TurboJPEG reports only a file's first
// warning, so harmless padding would hide that the rest of the picture is missing.
#pragma once

#include <stdexcept>

namespace fenc {

// Thrown by a handler, and caught by the function that called the library. The x86-64 ABI gives C
// code unwind tables too, so it passes through the library's frames.
using CodecError = std::runtime_error;

inline constexpr char kTruncatedImage[] =
    "truncated: the file ends before the image does; copy or save it again";
// Its size is not the one that was read before.
inline constexpr char kChangedImage[] = "its header is damaged, or it changed while it was read";

}  // namespace fenc
