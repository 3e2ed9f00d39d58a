#include <algorithm>

#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/probe.cuh"

namespace fenc::cuda {
namespace {

constexpr int kStagingThreads = 1024;

enum class Method { kHash, kFineDirectory, kCoarseDirectory };

struct Job {
  LookupStep step;
  TableView table;
  const void* keys;
  void* values;
  StepStatus* status;
  uint32_t staged_bytes = 0;
  bool stages_filter = false;  // The delta's, after the metadata.
};

template <Method kMethod, Caching kCaching>
struct Shape {
  static constexpr bool kStaged = kCaching == Caching::kStagedMetadata;
  static constexpr int kThreads = kStaged ? kStagingThreads : kBlockThreads;
  // A warp searches for as long as its slowest key, so the sorted index takes fewer at once.
  static constexpr int kKeys = kMethod == Method::kHash ? 4 : 2;
  static constexpr int kTile = kThreads * kKeys;
  // These threads are few and search for long, so each loads its next keys meanwhile.
  static constexpr bool kLoadsAhead = kStaged && kMethod == Method::kCoarseDirectory;
};

// A thread's keys of one tile. They pass through once, so they are marked evict-first.
template <typename S>
struct TileKeys {
  TileKeys() = default;
  // `present` has a bit for each.
  __device__ __forceinline__ TileKeys(const Job& job, int64_t first, uint32_t present) {
    WithKeyType(job.step.key_type, [&](auto key) {
      const auto* keys = static_cast<const decltype(key)*>(job.keys) + first;
#pragma unroll
      for (int i = 0; i < S::kKeys; ++i)
        numbers[i] = CanonicalKey(present >> i & 1 ? __ldcs(keys + i * S::kThreads) : key);
    });
  }

  int64_t numbers[S::kKeys];
};

// Looks up this thread's keys of one tile, and returns a bit for each unknown one.
template <Method kMethod, bool kHasDelta, typename S, typename Reader>
__device__ __forceinline__ uint32_t LookUpTile(const Job& job, const Reader& reader,
                                               const CodeFilter& changed, const TileKeys<S>& keys,
                                               int64_t first, uint32_t present) {
  uint64_t codes[S::kKeys];
  int64_t values[S::kKeys];
#pragma unroll
  for (int i = 0; i < S::kKeys; ++i) {
    codes[i] = job.table.coder.Code(keys.numbers[i]);
    values[i] = job.step.default_value;
  }
  const uint32_t suspects = kHasDelta ? Suspects(changed, codes) : 0;
  using Group = std::conditional_t<kMethod == Method::kCoarseDirectory, CoarseGroup, FineGroup>;
  uint32_t hits = kMethod == Method::kHash ? ProbeHash(reader, codes, values)
                                           : ProbeSorted<Group>(reader, codes, values);
  ApplyDeltaTo(
      job.table, suspects, [&](int i) { return Pick(keys.numbers, i); }, job.step.default_value,
      hits, values);
  WithValueBits(job.step.value_type, [&](auto bits) {
    auto* results = static_cast<decltype(bits)*>(job.values) + first;
#pragma unroll
    for (int i = 0; i < S::kKeys; ++i) {
      if (present >> i & 1) __stcs(results + i * S::kThreads, decltype(bits)(values[i]));
    }
  });
  return present & ~hits;
}

template <typename Entry, Method kMethod, Caching kCaching, bool kHasDelta>
__global__ void __launch_bounds__(Shape<kMethod, kCaching>::kThreads)
    LookUp(const __grid_constant__ Job job) {
  using S = Shape<kMethod, kCaching>;
  extern __shared__ __align__(16) uint2 staged[];
  CodeFilter changed = job.table.changed;
  if (S::kStaged) {
    if (kHasDelta && job.stages_filter) {
      auto* words = reinterpret_cast<uint32_t*>(staged + job.staged_bytes / sizeof(uint2));
      for (uint32_t i = threadIdx.x; i < changed.size; i += S::kThreads)
        words[i] = changed.words[i];
      changed.words = words;
    }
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
  const int64_t stride = int64_t{gridDim.x} * S::kTile;
  constexpr uint32_t kAll = (1U << S::kKeys) - 1;
  TileKeys<S> next;
  if (S::kLoadsAhead && first < whole_before) next = {job, first, kAll};
  for (; first < whole_before; first += stride) {
    const TileKeys<S> keys = S::kLoadsAhead ? next : TileKeys<S>(job, first, kAll);
    if (S::kLoadsAhead && first + stride < whole_before) next = {job, first + stride, kAll};
    tally(first, LookUpTile<kMethod, kHasDelta>(job, reader, changed, keys, first, kAll));
  }
  if (first < job.step.count) {
    const uint32_t present = (1U << CeilDiv(job.step.count - first, S::kThreads)) - 1;
    const TileKeys<S> keys(job, first, present);
    tally(first, LookUpTile<kMethod, kHasDelta>(job, reader, changed, keys, first, present));
  }

  if (failure >= 0) job.status->Fail(failure, LoadWord(job.step.key_type, job.keys, failure));
  AddUnknown(unknown, job.status);
}

constexpr int kTextKeys = 2;  // For each thread.

__global__ void __launch_bounds__(kBlockThreads) LookUpTexts(const __grid_constant__ Job job) {
  const TextTensor tensor = *static_cast<const TextTensor*>(job.keys);
  constexpr int kTile = kBlockThreads * kTextKeys;
  uint32_t unknown = 0;
  for (int64_t first = int64_t{blockIdx.x} * kTile + threadIdx.x; first < job.step.count;
       first += int64_t{gridDim.x} * kTile) {
    TextRef keys[kTextKeys];
    uint64_t codes[kTextKeys];
    int64_t values[kTextKeys];
#pragma unroll
    for (int i = 0; i < kTextKeys; ++i) {
      keys[i] = tensor[std::min(first + i * kBlockThreads, job.step.count - 1)];
      values[i] = job.step.default_value;
    }
    uint32_t hits = ProbeTexts(job.table, keys, codes, values);
    if (job.table.delta != nullptr) {
      ApplyDeltaTo(
          job.table, Suspects(job.table.changed, codes), [&](int i) { return Pick(keys, i); },
          job.step.default_value, hits, values);
    }
#pragma unroll
    for (int i = 0; i < kTextKeys; ++i) {
      const int64_t position = first + i * kBlockThreads;
      if (position >= job.step.count) break;
      WithValueBits(job.step.value_type, [&](auto bits) {
        __stcs(static_cast<decltype(bits)*>(job.values) + position, decltype(bits)(values[i]));
      });
      if (hits >> i & 1) continue;
      ++unknown;
      if (job.step.unknown_fails) job.status->Fail(position, TextPlace{0, position}.word());
    }
  }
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

template <typename Entry, Method kMethod, Caching kCaching>
void LaunchAs(Job job, const Queue& queue) {
  using S = Shape<kMethod, kCaching>;
  const int64_t tiles = CeilDiv(job.step.count, S::kTile);
  int blocks = BlocksFor(tiles, S::kThreads, queue.limits);
  int64_t filter_bytes = 0;
  if (S::kStaged) {
    // Every key reads the filter, and what is left of L1 could not hold it.
    const int most = MaxStagedBytes(queue.limits);
    filter_bytes = RoundUp(job.table.changed.size * int64_t{sizeof(uint32_t)}, sizeof(uint2));
    if (filter_bytes > most / 2) filter_bytes = 0;
    job.stages_filter = filter_bytes > 0;
    job.staged_bytes = std::min(job.table.metadata_bytes, most - filter_bytes);
    const int resident = (job.table.metadata_bytes + filter_bytes) * 2 <= most ? 2 : 1;
    blocks = std::min(blocks, queue.limits.multiprocessors * resident);
  }
  auto* kernel = job.table.delta != nullptr ? LookUp<Entry, kMethod, kCaching, true>
                                            : LookUp<Entry, kMethod, kCaching, false>;
  kernel<<<blocks, S::kThreads, job.staged_bytes + filter_bytes, queue.stream>>>(job);
}

template <typename Entry, Method kMethod>
void LaunchAs(const Job& job, const Queue& queue) {
  switch (ChooseCaching(job.step, job.table, queue.limits)) {
    case Caching::kPlain:
      return LaunchAs<Entry, kMethod, Caching::kPlain>(job, queue);
    case Caching::kStagedMetadata:
      return LaunchAs<Entry, kMethod, Caching::kStagedMetadata>(job, queue);
    case Caching::kStreamedEntries:
      return LaunchAs<Entry, kMethod, Caching::kStreamedEntries>(job, queue);
  }
}

template <typename Entry>
void LaunchAs(const Job& job, const Queue& queue) {
  if (job.table.kind == IndexKind::kHash) return LaunchAs<Entry, Method::kHash>(job, queue);
  job.table.sorted.is_coarse ? LaunchAs<Entry, Method::kCoarseDirectory>(job, queue)
                             : LaunchAs<Entry, Method::kFineDirectory>(job, queue);
}

template <Method kMethod>
cudaError_t AllowStaging(const GpuLimits& limits) {
  constexpr Caching kStaged = Caching::kStagedMetadata;
  for (auto* kernel :
       {LookUp<WideEntry, kMethod, kStaged, false>, LookUp<WideEntry, kMethod, kStaged, true>,
        LookUp<NarrowEntry, kMethod, kStaged, false>,
        LookUp<NarrowEntry, kMethod, kStaged, true>}) {
    const cudaError_t error = cudaFuncSetAttribute(
        kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, MaxStagedBytes(limits));
    if (error != cudaSuccess) return error;
  }
  return cudaSuccess;
}

}  // namespace

cudaError_t PrepareLookup(const GpuLimits& limits) {
  for (auto* allow : {AllowStaging<Method::kHash>, AllowStaging<Method::kFineDirectory>,
                      AllowStaging<Method::kCoarseDirectory>}) {
    if (const cudaError_t error = allow(limits); error != cudaSuccess) return error;
  }
  return cudaSuccess;
}

void Launch(const LookupStep& step, const StepArgs& args, const Queue& queue) {
  const Job job{step, args.tables[step.table], args.inputs[0], args.outputs[0],
                args.table_statuses + step.table};
  if (step.key_type == DataType::kBytes) {
    const int64_t tiles = CeilDiv(step.count, kBlockThreads * kTextKeys);
    LookUpTexts<<<BlocksFor(tiles, kBlockThreads, queue.limits), kBlockThreads, 0, queue.stream>>>(
        job);
    return;
  }
  job.table.narrow ? LaunchAs<NarrowEntry>(job, queue) : LaunchAs<WideEntry>(job, queue);
}

}  // namespace fenc::cuda
