#include <algorithm>
#include <numeric>

#include "kernels/core/pack.h"
#include "kernels/cuda/filter_tiles.h"
#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/pixel.cuh"

namespace fenc::cuda {
namespace {

constexpr int kChunk = FilterTiles::kChunk;
constexpr int kLanes = FilterTiles::kLanes;
// Bands that a thread makes at once if it has arithmetic to do, whose set-up they then share.
constexpr int kBatch = 4;

using Chunk = Pack<uint32_t, kChunk / 4>;
using LaneNumbers = Pack<uint16_t, kLanes>;

struct Job {
  FilterStep step;
  Divisor tiles;
  Divisor blocks_down;  // An image.
  Divisor chunks;       // Of a line.
  int32_t bands_per_block;
  const uint8_t* input;
  const Word* coefficients;
  void* output;
};

// A mean's lines hold sums.
template <Reducer kReducer>
using Staged = std::conditional_t<kReducer == Reducer::kMean, uint16_t, uint8_t>;

// The maximum of kTaps words, byte by byte. There is no instruction for that, but the maximum of
// two uint16 has the maximum of their upper bytes.
template <int kTaps, typename WordAt>
__device__ uint32_t LargestBytes(WordAt word_at) {
  uint32_t odd = word_at(0);
  uint32_t even = odd << 8;
#pragma unroll
  for (int i = 1; i < kTaps; ++i) {
    const uint32_t word = word_at(i);
    odd = __vmaxu2(odd, word);
    even = __vmaxu2(even, word << 8);
  }
  return kTaps == 1 ? odd : __byte_perm(even, odd, 0x7351);
}

// Joins the row taps of one chunk, two or four columns to an instruction.
template <Reducer kReducer, int kTaps>
__device__ void JoinRows(const Chunk (&taps)[kTaps], Chunk* lines, int32_t chunk) {
  if constexpr (kReducer == Reducer::kMean) {
    Chunk sums[2] = {};
#pragma unroll
    for (int pair = 0; pair < kChunk / 2; ++pair) {
#pragma unroll
      for (const Chunk& tap : taps) {
        sums[pair / 4].values[pair % 4] +=
            __byte_perm(tap.values[pair / 2], 0, pair % 2 == 0 ? 0x4140 : 0x4342);
      }
    }
    lines[2 * chunk] = sums[0];
    lines[2 * chunk + 1] = sums[1];
  } else {
    Chunk largest;
#pragma unroll
    for (int word = 0; word < kChunk / 4; ++word)
      largest.values[word] = LargestBytes<kTaps>([&](int i) { return taps[i].values[word]; });
    lines[chunk] = largest;
  }
}

template <Reducer kReducer, int kTaps, int kChunksAtOnce>
__device__ void StageLines(const Job& job, const uint8_t* source, int32_t first_band, int32_t bands,
                           Chunk* lines) {
  const FilterTiles& tiles = job.step.tiles;
  const FilterAxis& rows = job.step.rows();
  const int32_t top = tiles.first_position + first_band * tiles.lines * tiles.position_step;
  const int32_t count = bands * tiles.lines * job.chunks.value();
#pragma unroll 1
  for (int32_t first = threadIdx.x; first < count; first += kChunksAtOnce * blockDim.x) {
    Chunk taps[kChunksAtOnce][kTaps];
#pragma unroll
    for (int k = 0; k < kChunksAtOnce; ++k) {
      const int32_t chunk = min(first + k * static_cast<int32_t>(blockDim.x), count - 1);
      const int32_t position = top + job.chunks.Quotient(chunk) * tiles.position_step;
      const int32_t column = job.chunks.Remainder(chunk) * kChunk;
#pragma unroll
      for (int i = 0; i < kTaps; ++i) {
        const int32_t row =
            kTaps == 1 && rows.table == FilterAxis::kNoTable
                ? position * rows.stride
                : BitCast<Tap>(__ldg(Advance(job.coefficients, rows.table + position * kTaps) + i))
                      .offset;
        taps[k][i] =
            BitCast<Chunk>(__ldg(reinterpret_cast<const uint4*>(Advance(source, row + column))));
      }
    }
#pragma unroll
    for (int k = 0; k < kChunksAtOnce; ++k) {
      const int32_t chunk = first + k * blockDim.x;
      if (chunk < count) JoinRows<kReducer>(taps[k], lines, chunk);
    }
  }
}

// Writes a thread's lanes of up to `bands` bands.
template <typename T, typename Value, int kValues>
__device__ void Store(const Job& job, const Value (&values)[kValues], int32_t element,
                      int32_t bands) {
  T* target = Advance(static_cast<T*>(job.output), element);
#pragma unroll
  for (int band = 0; band < kValues / kLanes; ++band) {
    Pack<T, kLanes> pack;
#pragma unroll
    for (int i = 0; i < kLanes; ++i) pack.values[i] = ToPixel<T>(values[band * kLanes + i]);
    if (band < bands)
      Pack<T, kLanes>::At(Advance(target, band * job.step.sub_axes[0].stride.value())) = pack;
  }
}

template <Reducer kReducer>
__device__ void ComputeAndStore(const Job& job, const int32_t (&totals)[kBatch * kLanes],
                                LaneNumbers channels, int32_t element, int32_t bands) {
  const FilterStep& step = job.step;
  float values[kBatch * kLanes];
  std::copy_n(totals, kBatch * kLanes, values);
  if (kReducer == Reducer::kMean && step.divides_by_powers_of_two) {
    const float reciprocal = __frcp_rn(step.tiles.divisor);
    for (float& value : values) value *= reciprocal;
  } else if (kReducer == Reducer::kMean) {
    for (float& value : values) value /= step.tiles.divisor;
  }
#pragma unroll 1
  for (int stage = 0; stage < step.after.size; ++stage) {
    ScaleBias scale_biases[kLanes];
#pragma unroll
    for (int i = 0; i < kLanes; ++i)
      scale_biases[i] = step.after.ScaleBiasAt(job.coefficients, stage, channels.values[i]);
    step.after.stages[stage].Apply(values, kBatch * kLanes,
                                   [&](int i) { return scale_biases[i % kLanes]; });
  }
  WithTunedType(step.output_type, [&](auto t) { Store<decltype(t)>(job, values, element, bands); });
}

// Whether each tap of these lanes is one aligned word, as when the channels are a multiple of four.
template <int kTaps>
__device__ bool AreWords(const LaneNumbers (&places)[kTaps]) {
  bool are_words = true;
#pragma unroll
  for (const LaneNumbers& tap : places) {
    const uint64_t aligned = tap.values[0] & ~3U;
    are_words &= BitCast<uint64_t>(tap) == aligned * 0x0001'0001'0001'0001 + 0x0003'0002'0001'0000;
  }
  return are_words;
}

// Unless kComputes, the output is bytes of the input.
template <Reducer kReducer, int kTaps, bool kComputes>
__global__ void __launch_bounds__(FilterTiles::kMaxThreads,
                                  kComputes ? 4 : ResidentBlocks(kTaps == 2 ? 4 : 5))
    FilterTile(const __grid_constant__ Job job) {
  extern __shared__ Chunk lines[];
  const FilterTiles& tiles = job.step.tiles;
  const SubAxis& band_axis = job.step.sub_axes[0];
  const int32_t tile = job.tiles.Remainder(blockIdx.x);
  const int32_t down = job.tiles.Quotient(blockIdx.x);
  const int32_t image = job.blocks_down.Quotient(down);
  const int32_t first_band = job.blocks_down.Remainder(down) * job.bands_per_block;
  const int32_t bands = min(job.bands_per_block, band_axis.size.value() - first_band);
  const auto field = [&](int which) {
    return __ldg(job.coefficients + tiles.WordOf(which, tile, threadIdx.x));
  };

  const auto [first_lane, first_column] = BitCast<TileThread>(field(FilterTiles::kThreadField));
  const auto channels = BitCast<LaneNumbers>(kComputes ? field(FilterTiles::kChannelsField) : 0);
  LaneNumbers places[kTaps];
#pragma unroll
  for (int i = 0; i < kTaps; ++i)
    places[i] = BitCast<LaneNumbers>(field(FilterTiles::kFirstTapField + i));
  StageLines<kReducer, kTaps, kTaps == 1 || (kTaps == 2 && !kComputes) ? 4 : 2>(
      job, Advance(job.input, image * tiles.image_stride + first_column), first_band, bands, lines);
  __syncthreads();
  if (first_lane == TileThread::kIdle) return;
  const int32_t band_lanes = band_axis.stride.value();
  const int32_t first = (image * band_axis.size.value() + first_band) * band_lanes + first_lane;

  if (!kComputes && __all_sync(__activemask(), AreWords(places))) {
    for (int32_t band = 0; band < bands; ++band) {
      const auto* words =
          reinterpret_cast<const uint32_t*>(lines) + band * tiles.lines * tiles.columns / 4;
      *Advance(static_cast<uint32_t*>(job.output), (first + band * band_lanes) / 4) =
          LargestBytes<kTaps>([&](int k) { return words[places[k].values[0] / 4]; });
    }
    return;
  }

  // Shared memory has room for whole batches. What lies past the last band is read, but not used.
  constexpr int kBands = kComputes ? kBatch : 1;
#pragma unroll 1
  for (int32_t band = 0; band < bands; band += kBands) {
    int32_t totals[kBands * kLanes];
#pragma unroll
    for (int i = 0; i < kBands * kLanes; ++i) {
      const auto* staged = reinterpret_cast<const Staged<kReducer>*>(lines) +
                           (band + i / kLanes) * tiles.lines * tiles.columns;
      int32_t taps[kTaps];
#pragma unroll
      for (int k = 0; k < kTaps; ++k) taps[k] = staged[places[k].values[i % kLanes]];
      totals[i] = kReducer == Reducer::kMean ? std::accumulate(taps, taps + kTaps, 0)
                  : kTaps == 3 ? __vimax3_s32(taps[0], taps[kTaps / 2], taps[kTaps - 1])
                               : max(taps[0], taps[kTaps - 1]);
    }
    const int32_t element = first + band * band_lanes;
    if constexpr (kComputes) {
      ComputeAndStore<kReducer>(job, totals, channels, element, bands - band);
    } else {
      Store<uint8_t>(job, totals, element, bands - band);
    }
  }
}

using Kernel = void (*)(Job);

template <Reducer kReducer, int kTaps>
Kernel SelectingKernel(const FilterStep& step) {
  const bool computes = step.after.size > 0 || step.output_type != DataType::kUint8;
  return computes ? FilterTile<kReducer, kTaps, true> : FilterTile<kReducer, kTaps, false>;
}

Kernel KernelFor(const FilterStep& step) {
  const bool has_two = step.rows().taps == 2;
  if (step.reducer == Reducer::kMean)
    return has_two ? FilterTile<Reducer::kMean, 2, true> : FilterTile<Reducer::kMean, 3, true>;
  if (step.reducer == Reducer::kCopy) return SelectingKernel<Reducer::kCopy, 1>(step);
  return has_two ? SelectingKernel<Reducer::kMax, 2>(step)
                 : SelectingKernel<Reducer::kMax, 3>(step);
}

}  // namespace

bool LaunchTiles(const FilterStep& step, const StepArgs& args, const Queue& queue) {
  const FilterTiles& tiles = step.tiles;
  if (tiles.count == 0 || !Chunk::Aligns(args.inputs[0]) || !Chunk::Aligns(args.outputs[0]))
    return false;
  constexpr int kBytesPerThread = 64;  // Of shared memory.
  const int64_t bands = step.sub_axes[0].size.value();
  const int64_t images = step.elements / (bands * step.sub_axes[0].stride.value());
  const int64_t band_bytes = tiles.lines * tiles.columns * (step.reducer == Reducer::kMean ? 2 : 1);
  // A small step is spread over all multiprocessors, with fewer bands in a block.
  constexpr int kBlocksPerMultiprocessor = 8;
  const int64_t spread =
      images * bands * tiles.count / (queue.limits.multiprocessors * kBlocksPerMultiprocessor);
  const int64_t most = std::min(spread, kBytesPerThread * tiles.threads / band_bytes);
  const auto bands_per_block = static_cast<int32_t>(RoundUp(std::max<int64_t>(most, 1), kBatch));
  const int64_t blocks_down = CeilDiv(bands, bands_per_block);
  const Job job{step,
                Divisor(tiles.count),
                Divisor(blocks_down),
                Divisor(tiles.columns / kChunk),
                bands_per_block,
                static_cast<const uint8_t*>(args.inputs[0]),
                static_cast<const Word*>(args.coefficients),
                args.outputs[0]};
  const Kernel kernel = KernelFor(step);
  kernel<<<images * blocks_down * tiles.count, tiles.threads, bands_per_block * band_bytes,
           queue.stream>>>(job);
  return true;
}

}  // namespace fenc::cuda
