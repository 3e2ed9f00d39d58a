// Which bindings a fuzzer can afford to run.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "engine/plan/binding.h"

namespace fenc {

inline constexpr int64_t kMaxCheapBytes = 64 << 10;
// Binding itself takes time, in proportion to the sides of the images.
inline constexpr int64_t kMaxBoundBytes = 1 << 20;

inline bool IsCheap(const Binding& binding) {
  const auto is_small = [](int64_t bytes) { return bytes <= kMaxCheapBytes; };
  return binding.cpu_cost.cpu <= std::chrono::microseconds(100) &&
         is_small(binding.scratch_bytes.cpu) && std::ranges::all_of(binding.output_bytes, is_small);
}

}  // namespace fenc
