#include <algorithm>

#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/probe.cuh"

namespace fenc::cuda {
namespace {

constexpr int kStagingThreads = 1024;

struct Job {
  LookupStep step;
  TableView table;
  const void* keys;
  void* values;
  StepStatus* status;
  uint32_t staged_bytes;
};

template <IndexKind kKind, Caching kCaching>
struct Shape {
  static constexpr bool kStaged = kCaching == Caching::kStagedMetadata;
  static constexpr int kThreads = kStaged ? kStagingThreads : kBlockThreads;
  // A warp searches for as long as its slowest key, so the sorted index takes fewer at once.
  static constexpr int kKeys = kKind == IndexKind::kHash ? 4 : 2;
  static constexpr int kTile = kThreads * kKeys;
};

// Adds up unknown keys with one global atomic for each block. Even one for each warp would be a
// bottleneck when the table is small and lookups are fast.
__device__ void AddUnknown(uint32_t unknown, StepStatus* status) {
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

// Looks up this thread's keys of one tile, of which `present` has a bit each. Keys and values pass
// through once, so they are marked evict-first. Returns a bit for each unknown key.
template <IndexKind kKind, typename S, typename Reader>
__device__ __forceinline__ uint32_t LookUpTile(const Job& job, const Reader& reader, int64_t first,
                                               uint32_t present) {
  uint64_t codes[S::kKeys];
  int64_t values[S::kKeys];
  WithKeyType(job.step.key_type, [&](auto key) {
    const auto* keys = static_cast<const decltype(key)*>(job.keys) + first;
#pragma unroll
    for (int i = 0; i < S::kKeys; ++i) {
      values[i] = CanonicalKey(present >> i & 1 ? __ldcs(keys + i * S::kThreads) : key);
    }
  });
#pragma unroll
  for (int i = 0; i < S::kKeys; ++i) {
    codes[i] = job.table.coder.Code(values[i]);
    values[i] = job.step.default_value;
  }
  const uint32_t hits = kKind == IndexKind::kHash ? ProbeHash(reader, codes, values)
                                                  : ProbeSorted(reader, codes, values);
  WithValueBits(job.step.value_type, [&](auto bits) {
    auto* results = static_cast<decltype(bits)*>(job.values) + first;
#pragma unroll
    for (int i = 0; i < S::kKeys; ++i) {
      if (present >> i & 1) __stcs(results + i * S::kThreads, decltype(bits)(values[i]));
    }
  });
  return present & ~hits;
}

template <typename Entry, IndexKind kKind, Caching kCaching>
__global__ void __launch_bounds__(Shape<kKind, kCaching>::kThreads)
    LookUp(const __grid_constant__ Job job) {
  using S = Shape<kKind, kCaching>;
  extern __shared__ uint2 staged[];
  if (S::kStaged) {
    for (uint32_t i = threadIdx.x; i < job.staged_bytes / sizeof(uint2); i += S::kThreads) {
      staged[i] = __ldg(static_cast<const uint2*>(job.table.metadata) + i);
    }
    __syncthreads();
  }
  const TableReader<Entry, kCaching> reader{job.table, staged, job.staged_bytes};

  uint32_t unknown = 0;
  int64_t failure = -1;
  const auto tally = [&](int64_t first, uint32_t misses) {
    unknown += __popc(misses);
    if (job.step.unknown_fails && failure < 0 && misses != 0) {
      failure = first + (__ffs(misses) - 1) * S::kThreads;
    }
  };
  int64_t first = int64_t{blockIdx.x} * S::kTile + threadIdx.x;
  const int64_t whole_before = job.step.count - (S::kKeys - 1) * S::kThreads;
  for (; first < whole_before; first += int64_t{gridDim.x} * S::kTile) {
    tally(first, LookUpTile<kKind, S>(job, reader, first, (1U << S::kKeys) - 1));
  }
  if (first < job.step.count) {
    const auto keys = static_cast<int>(CeilDiv(job.step.count - first, S::kThreads));
    tally(first, LookUpTile<kKind, S>(job, reader, first, (1U << keys) - 1));
  }

  if (failure >= 0) job.status->Fail(failure, LoadWord(job.step.key_type, job.keys, failure));
  AddUnknown(unknown, job.status);
}

// Shared memory is carved out of L1, and the rest of L1 has to hold the entries in flight. Stopping
// one size short of the largest carve-out measured best.
int MaxStagedBytes(const GpuLimits& limits) { return limits.shared_bytes_per_block - (37 << 10); }

Caching ChooseCaching(const LookupStep& step, const TableView& table, const GpuLimits& limits) {
  if (table.entry_bytes > limits.l2_bytes) return Caching::kStreamedEntries;
  const bool fits_l1 = table.entry_bytes <= limits.shared_bytes_per_block;
  // Every multiprocessor makes its own copy; a lookup then saves up to one 32-byte sector.
  const int64_t staged = std::min<int64_t>(table.metadata_bytes, MaxStagedBytes(limits));
  const bool repays_copy = step.count * 8 >= staged * limits.multiprocessors;
  const bool covers_enough = table.metadata_bytes <= 4 * staged;
  return !fits_l1 && repays_copy && covers_enough ? Caching::kStagedMetadata : Caching::kPlain;
}

template <typename Entry, IndexKind kKind, Caching kCaching>
void LaunchAs(Job job, const Queue& queue) {
  using S = Shape<kKind, kCaching>;
  const int64_t tiles = CeilDiv(job.step.count, S::kTile);
  int blocks = BlocksFor(tiles, S::kThreads, queue.limits);
  if (S::kStaged) {
    job.staged_bytes = std::min<int64_t>(job.table.metadata_bytes, MaxStagedBytes(queue.limits));
    const int resident = job.table.metadata_bytes * 2 <= MaxStagedBytes(queue.limits) ? 2 : 1;
    blocks = std::min(blocks, queue.limits.multiprocessors * resident);
  }
  LookUp<Entry, kKind, kCaching><<<blocks, S::kThreads, job.staged_bytes, queue.stream>>>(job);
}

template <typename Entry, IndexKind kKind>
void LaunchAs(const Job& job, const Queue& queue) {
  switch (ChooseCaching(job.step, job.table, queue.limits)) {
    case Caching::kPlain:
      return LaunchAs<Entry, kKind, Caching::kPlain>(job, queue);
    case Caching::kStagedMetadata:
      return LaunchAs<Entry, kKind, Caching::kStagedMetadata>(job, queue);
    case Caching::kStreamedEntries:
      return LaunchAs<Entry, kKind, Caching::kStreamedEntries>(job, queue);
  }
}

template <typename Entry>
void LaunchAs(const Job& job, const Queue& queue) {
  job.table.kind == IndexKind::kHash ? LaunchAs<Entry, IndexKind::kHash>(job, queue)
                                     : LaunchAs<Entry, IndexKind::kSorted>(job, queue);
}

}  // namespace

cudaError_t PrepareLookup(const GpuLimits& limits) {
  for (auto* kernel : {LookUp<WideEntry, IndexKind::kSorted, Caching::kStagedMetadata>,
                       LookUp<WideEntry, IndexKind::kHash, Caching::kStagedMetadata>,
                       LookUp<NarrowEntry, IndexKind::kSorted, Caching::kStagedMetadata>,
                       LookUp<NarrowEntry, IndexKind::kHash, Caching::kStagedMetadata>}) {
    const cudaError_t error = cudaFuncSetAttribute(
        kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, MaxStagedBytes(limits));
    if (error != cudaSuccess) return error;
  }
  return cudaSuccess;
}

void Launch(const LookupStep& step, const StepArgs& args, const Queue& queue) {
  const Job job{step,
                args.tables[step.table],
                args.inputs[0],
                args.outputs[0],
                args.table_statuses + step.table,
                0};
  job.table.narrow ? LaunchAs<NarrowEntry>(job, queue) : LaunchAs<WideEntry>(job, queue);
}

}  // namespace fenc::cuda
