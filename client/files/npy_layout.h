// Rearranges the data of a .npy file into the one layout that the protocol has.
#pragma once

#include <string>

#include "client/files/npy_header.h"

namespace fenc::client {

// Returns `data` row-major and little-endian. It must be exactly as long as `header` implies.
std::string ToWireLayout(const NpyHeader& header, std::string data);

}  // namespace fenc::client
