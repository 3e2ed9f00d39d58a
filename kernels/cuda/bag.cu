// Each lane finds the vector of one item. The lanes then share those addresses, and read each
// vector together, so that every read is of whole sectors and many are under way at once.

#include <algorithm>
#include <bit>

#include <cuda_fp16.h>

#include "kernels/core/find.h"
#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/kernels.h"

namespace fenc::cuda {
namespace {

constexpr int kWarp = 32;
constexpr int kReads = 4;  // That a thread has under way.
// A lookup is a chain of reads, which only more warps can overlap. Fewer registers would spill.
constexpr int kRegisters = 48;

struct Job {
  BagStep step;
  BagBuffers buffers;
  TableView table;
  // The vectors cannot stay in L2. If they are read as evict-first, the index's directory can.
  bool streams = false;
  int team = 0;  // The lanes that pool one list: a power of two, and at least kReads.
};

// Adds to `unknown` if the item's key is.
__device__ __forceinline__ const std::byte* VectorOf(const Job& job, int64_t item,
                                                     uint32_t& unknown) {
  const BagStep& step = job.step;
  const void* ids = job.buffers.ids;
  const DataType type = step.lookup.key_type;
  Word id = item;
  if (ids != nullptr && type != DataType::kBytes)
    WithKeyType(type,
                [&](auto t) { id = ToWord(__ldcs(static_cast<const decltype(t)*>(ids) + item)); });
  Word position = id;
  if (step.looks_up) {
    position = step.lookup.default_value;
    const bool known = type == DataType::kBytes
                           ? Find(job.table, LoadText(ids, item), position)
                           : Find(job.table, CanonicalKeyOfWord(type, id), position);
    unknown += known ? 0 : 1;
    if (!known && step.lookup.unknown_fails) {
      job.buffers.table_status->Fail(
          item, type == DataType::kBytes ? TextPlace{step.ids_input, item}.word() : id);
    }
  }
  return job.buffers.VectorAt(step, item, position);
}

template <typename Piece>
__device__ __forceinline__ const Piece* Share(const std::byte* vector, int lane, int lanes) {
  return reinterpret_cast<const Piece*>(
      __shfl_sync(~0U, reinterpret_cast<unsigned long long>(vector), lane, lanes));
}

template <typename Piece>
__device__ __forceinline__ Piece Read(const Job& job, const Piece* piece) {
  return job.streams ? __ldcs(piece) : __ldg(piece);
}

// A warp copies the vectors of 32 items, which lie side by side in the output, a Piece at a time.
template <typename Piece>
__global__ void __maxnreg__(kRegisters) Gather(const __grid_constant__ Job job) {
  const int lane = threadIdx.x % kWarp;
  const int64_t items = job.step.lists.items;
  const auto pieces = static_cast<uint32_t>(job.step.vector_bytes() / sizeof(Piece));
  uint32_t unknown = 0;
  for (int64_t first = int64_t{blockIdx.x} * kBlockThreads + threadIdx.x - lane; first < items;
       first += int64_t{gridDim.x} * kBlockThreads) {
    const std::byte* mine = first + lane < items ? VectorOf(job, first + lane, unknown) : nullptr;
    const uint32_t total = static_cast<uint32_t>(std::min<int64_t>(kWarp, items - first)) * pieces;
    Piece* output = static_cast<Piece*>(job.buffers.output) + first * pieces;
    for (uint32_t done = 0; done < total; done += kReads * kWarp) {
      Piece read[kReads] = {};
#pragma unroll
      for (int i = 0; i < kReads; ++i) {
        const uint32_t at = done + i * kWarp + lane;
        const Piece* vector = Share<Piece>(mine, at / pieces, kWarp);
        if (at < total && vector != nullptr) read[i] = Read(job, vector + at % pieces);
      }
#pragma unroll
      for (int i = 0; i < kReads; ++i) {
        const uint32_t at = done + i * kWarp + lane;
        if (at < total) __stcs(output + at, read[i]);
      }
    }
  }
  if (job.step.looks_up) AddUnknown(unknown, job.buffers.table_status);
}

// A lane's part of one list's result, with the T's of one Piece.
template <typename T, typename Piece>
struct Totals {
  static constexpr int kSize = sizeof(Piece) / sizeof(T);
  struct Elements {
    T at[kSize];
  };

  __device__ void Join(Piece piece, float weight, bool takes_max) {
    const auto elements = BitCast<Elements>(piece);
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      const float x = static_cast<float>(elements.at[i]) * weight;
      values[i] = !takes_max ? values[i] + x : x > values[i] || x != x ? x : values[i];
    }
  }

  __device__ Piece Result(bool divides, float count) const {
    Elements elements;
#pragma unroll
    for (int i = 0; i < kSize; ++i)
      elements.at[i] = static_cast<T>(divides ? values[i] / count : values[i]);
    return BitCast<Piece>(elements);
  }

  float values[kSize];
};

// A team takes in one Piece for each lane of every kept vector of a list. The teams of a warp stay
// in step, until the longest of their lists ends.
template <typename T, typename Piece>
__device__ __forceinline__ void PoolList(const Job& job, ItemRange list, ItemRange kept, int piece,
                                         bool has_piece, uint32_t& unknown,
                                         Totals<T, Piece>& totals) {
  const int lane = threadIdx.x & (job.team - 1);
  const float* weights = job.buffers.weights;
  for (int64_t item = list.begin + lane; __any_sync(~0U, item < list.end); item += job.team) {
    const std::byte* mine = item < list.end ? VectorOf(job, item, unknown) : nullptr;
    if (item < kept.begin || item >= kept.end) mine = nullptr;
    const float weight = mine != nullptr && weights != nullptr ? __ldcs(weights + item) : 1;
    for (int first = 0; first < job.team && __any_sync(~0U, mine != nullptr && lane >= first);
         first += kReads) {
      Piece read[kReads];
      uint32_t present = 0;
#pragma unroll
      for (int i = 0; i < kReads; ++i) {
        const Piece* vector = Share<Piece>(mine, first + i, job.team);
        if (vector == nullptr || !has_piece) continue;
        read[i] = Read(job, vector + piece);
        present |= 1U << i;
      }
#pragma unroll
      for (int i = 0; i < kReads; ++i) {
        const float its_weight =
            weights != nullptr ? __shfl_sync(~0U, weight, first + i, job.team) : 1;
        if (present >> i & 1)
          totals.Join(read[i], its_weight, job.step.pooling == BagStep::Pooling::kMax);
      }
    }
  }
}

template <typename T, typename Piece>
__global__ void __maxnreg__(kRegisters) Pool(const __grid_constant__ Job job) {
  const BagStep& step = job.step;
  const auto pieces = static_cast<int>(step.vector_bytes() / sizeof(Piece));
  const int teams = kBlockThreads / job.team;
  uint32_t unknown = 0;
  for (int64_t top = int64_t{blockIdx.x} * teams; top < step.lists.rows;
       top += int64_t{gridDim.x} * teams) {
    const int64_t row = top + threadIdx.x / job.team;
    const bool has_row = row < step.lists.rows;
    const ItemRange list =
        has_row ? step.lists.Of(row, job.buffers.offsets, job.buffers.status) : ItemRange{};
    const ItemRange kept = step.lists.Kept(list);
    // A vector that is wider than the team takes several passes, of which the first counts the
    // keys.
    for (int done = 0; done < pieces; done += job.team) {
      const int piece = done + (threadIdx.x & (job.team - 1));
      Totals<T, Piece> totals;
      for (float& value : totals.values)
        value = step.pooling == BagStep::Pooling::kMax && kept.size() > 0 ? -INFINITY : 0;
      uint32_t missed = 0;
      PoolList(job, list, kept, piece, piece < pieces, missed, totals);
      unknown += done == 0 ? missed : 0;
      if (!has_row || piece >= pieces) continue;
      __stcs(static_cast<Piece*>(job.buffers.output) + row * pieces + piece,
             totals.Result(step.pooling == BagStep::Pooling::kMean && kept.size() > 0,
                           static_cast<float>(kept.size())));
    }
  }
  if (step.looks_up) AddUnknown(unknown, job.buffers.table_status);
}

bool CanMoveSixteenBytes(const Job& job) {
  const auto misaligned = [](const void* address) {
    return reinterpret_cast<uintptr_t>(address) % 16;
  };
  const BagBuffers& buffers = job.buffers;
  return (job.step.vector_bytes() % 16 | misaligned(buffers.vectors) | misaligned(buffers.added) |
          misaligned(buffers.unknown) | misaligned(buffers.output)) == 0;
}

}  // namespace

void Launch(const BagStep& step, const StepArgs& args, const Queue& queue) {
  Job job{step, args.BuffersOf(step), step.looks_up ? args.tables[step.lookup.table] : TableView{}};
  job.streams = step.vectors * step.vector_bytes() > queue.limits.l2_bytes;
  const bool is_wide = CanMoveSixteenBytes(job);
  const bool is_half = step.type == DataType::kFp16;
  auto* kernel = is_wide ? Gather<uint4> : is_half ? Gather<uint16_t> : Gather<uint32_t>;
  int64_t blocks = std::min<int64_t>(CeilDiv(step.lists.items, kBlockThreads), INT32_MAX);
  if (step.pooling != BagStep::Pooling::kNone) {
    kernel = is_half ? (is_wide ? Pool<__half, uint4> : Pool<__half, uint16_t>)
                     : (is_wide ? Pool<float, uint4> : Pool<float, uint32_t>);
    const auto pieces = static_cast<uint32_t>(is_wide ? step.vector_bytes() / 16 : step.width);
    job.team = std::clamp(static_cast<int>(std::bit_ceil(pieces)), kReads, kWarp);
    blocks =
        BlocksFor(CeilDiv(step.lists.rows * job.team, kBlockThreads), kBlockThreads, queue.limits);
  }
  kernel<<<blocks, kBlockThreads, 0, queue.stream>>>(job);
}

}  // namespace fenc::cuda
