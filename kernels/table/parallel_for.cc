#include "kernels/table/parallel_for.h"

#include <algorithm>
#include <thread>
#include <vector>

#include "kernels/table/cores.h"

namespace fenc {

int BuildThreads(int64_t keys) {
  constexpr int64_t kKeysPerThread = 1 << 17;
  constexpr int kMostThreads = 8;
  const int most = std::min(AvailableCores(), kMostThreads);
  return static_cast<int>(std::clamp<int64_t>(keys / kKeysPerThread, 1, most));
}

void ParallelFor(int threads, int64_t count, absl::FunctionRef<void(int, int64_t, int64_t)> work) {
  const auto run = [&](int thread) {
    work(thread, count * thread / threads, count * (thread + 1) / threads);
  };
  std::vector<std::jthread> helpers;
  for (int thread = 1; thread < threads; ++thread) helpers.emplace_back(run, thread);
  run(0);
}

}  // namespace fenc
