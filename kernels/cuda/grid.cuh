// Grid sizes and loops for kernels that give each thread independent elements.
#pragma once

#include <algorithm>
#include <cstdint>

#include "base/checked.h"
#include "kernels/cuda/kernels.h"

namespace fenc::cuda {

inline constexpr int kBlockThreads = 256;

// For __launch_bounds__, in a kernel that needs few registers. On sm_75 only four blocks fit.
constexpr int ResidentBlocks([[maybe_unused]] int wanted) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  return wanted;
#else
  return 4;
#endif
}

// A block for each tile, up to a few times what the GPU runs at once; then blocks loop.
inline int BlocksFor(int64_t tiles, int threads, const GpuLimits& limits) {
  constexpr int kWaves = 4;
  const int resident = limits.multiprocessors * (limits.threads_per_multiprocessor / threads);
  return static_cast<int>(std::min<int64_t>(tiles, resident * kWaves));
}

// For a grid that is `across` blocks wide: how many rows each thread takes, as a multiple of
// `batch`. More rows spread a thread's set-up, but too few blocks leave the last wave half empty.
inline int RowsPerThread(int64_t across, int64_t rows, int batch, const GpuLimits& limits) {
  constexpr int64_t kMaxRows = 32;
  constexpr int64_t kBlocksPerMultiprocessor = 20;
  constexpr int64_t kTallestGrid = 65535;
  const int64_t even = across * rows / (limits.multiprocessors * kBlocksPerMultiprocessor);
  const int64_t wanted = std::clamp<int64_t>(even / batch * batch, batch, kMaxRows);
  return static_cast<int>(std::max(wanted, RoundUp(CeilDiv(rows, kTallestGrid), batch)));
}

// Calls visit(uint32_t{}) if that type can count `elements` with room for a grid to step past the
// end, else visit(int64_t{}). 64-bit division is many times slower.
template <typename Visit>
void WithIndexType(int64_t elements, Visit&& visit) {
  elements <= INT32_MAX ? visit(uint32_t{}) : visit(int64_t{});
}

template <typename Index, typename Visit>
__device__ __forceinline__ void ForEachElement(Index elements, Visit&& visit) {
  const Index step = static_cast<Index>(gridDim.x) * blockDim.x;
  for (Index i = static_cast<Index>(blockIdx.x) * blockDim.x + threadIdx.x; i < elements;
       i += step) {
    visit(i);
  }
}

// Adds up unknown keys with one global atomic for each block. Even one for each warp would be a
// bottleneck when the table is small and lookups are fast.
__device__ inline void AddUnknown(uint32_t unknown, StepStatus* status) {
  __shared__ uint32_t block_unknown;
  if (threadIdx.x == 0) block_unknown = 0;
  __syncthreads();
  for (int lanes = 16; lanes > 0; lanes /= 2) unknown += __shfl_down_sync(~0U, unknown, lanes);
  if (threadIdx.x % 32 == 0) atomicAdd(&block_unknown, unknown);
  __syncthreads();
  if (threadIdx.x == 0 && block_unknown > 0) {
    atomicAdd(reinterpret_cast<unsigned long long*>(&status->unknown_keys), block_unknown);
  }
}

}  // namespace fenc::cuda
