#include "kernels/table/parallel_for.h"

#include <algorithm>

#include "base/container_limits.h"
#include "base/thread_pool.h"

namespace fenc {

int BuildThreads(int64_t keys) {
  constexpr int64_t kKeysPerThread = 1 << 17;
  constexpr int kMaxThreads = 8;
  const int most = std::min(AvailableCores(), kMaxThreads);
  return static_cast<int>(std::clamp<int64_t>(keys / kKeysPerThread, 1, most));
}

void ParallelFor(int threads, int64_t count, absl::FunctionRef<void(int, int64_t, int64_t)> work) {
  // A pool of its own, as new threads inherit the low priority at which a server loads models.
  ThreadPool(threads - 1).Run(threads, [&](Share share) {
    const auto [begin, end] = share.Of(count);
    work(share.index, begin, end);
  });
}

}  // namespace fenc
