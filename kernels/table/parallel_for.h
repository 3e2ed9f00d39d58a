// Spreads the building of a large table over a few threads.
#pragma once

#include <cstdint>

#include <absl/functional/function_ref.h>

namespace fenc {

// How many threads to use on `keys` keys: one for a small table, and never all of a large machine.
int BuildThreads(int64_t keys);

// Cuts [0, count) into `threads` even ranges and runs work(thread, begin, end) on each.
void ParallelFor(int threads, int64_t count, absl::FunctionRef<void(int, int64_t, int64_t)> work);

}  // namespace fenc
