// A build without CUDA cannot open a GPU, so it never gets as far as these.

#include <cstdlib>

#include "bench/common/gpu_baselines.h"

namespace fenc::bench {

void LaunchPlainSearch(const BaselineJob& /*job*/) { std::abort(); }
void LaunchTightSearch(const BaselineJob& /*job*/) { std::abort(); }
void LaunchRandomRead(const BaselineJob& /*job*/) { std::abort(); }
double SecondsOnGpu(void* /*stream*/, const std::function<void()>& /*enqueue*/) { std::abort(); }

}  // namespace fenc::bench
