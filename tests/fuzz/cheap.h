// Which calls a fuzzer can afford to run.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "engine/call.h"
#include "engine/plan/binding.h"

namespace fenc {

inline constexpr int64_t kMaxCheapBytes = 64 << 10;
// Binding itself takes time, in proportion to the sides of the images.
inline constexpr int64_t kMaxBoundBytes = 1 << 20;

inline bool IsCheap(const Call& call) {
  const auto is_small = [](int64_t bytes) { return bytes <= kMaxCheapBytes; };
  return call.cpu_cost().cpu <= std::chrono::microseconds(100) &&
         is_small(call.working_host_bytes()) &&
         std::ranges::all_of(call.binding().output_bytes, is_small);
}

}  // namespace fenc
