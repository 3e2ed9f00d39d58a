// Lays out a binding's intermediate tensors, so that those which are never needed at the same time
// share their memory.
#pragma once

#include <cstdint>
#include <span>

#include "engine/plan/binding.h"

namespace fenc {

// Enough for any vector access, and for the GPU to read whole sectors.
inline constexpr int64_t kScratchAlignment = 256;

// On entry, each scratch location in the binding's actions holds the number of a tensor, whose size
// is in `tensor_bytes`. On return it holds an offset, and binding.scratch_bytes has grown to fit.
void LayOutScratch(std::span<const int64_t> tensor_bytes, Binding& binding);

}  // namespace fenc
