// Lays out a plain JPEG's Huffman tables and compressed data as a JpegScan, to be checked.
#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/codecs/image_file.h"

namespace fenc {

// A multiple of 256, with at least 16 bytes to spare for the caller's list of scans.
int64_t PackedScanBytes(const ImageFile& file);

// `packed` is aligned to 16 bytes. False if the headers or the markers are not strictly baseline's.
bool PackJpegScan(const ImageFile& file, std::byte* packed);

}  // namespace fenc
