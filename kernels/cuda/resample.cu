// Each thread makes a stretch of one output column, with all its channels. It keeps what the first
// pass has given it in a ring of its own in shared memory, so threads never wait for each other.

#include <algorithm>
#include <bit>
#include <type_traits>

#include <cuda_fp16.h>

#include "kernels/cuda/grid.cuh"
#include "kernels/cuda/kernels.h"

namespace fenc::cuda {
namespace {

constexpr int kColumnsInBlock = 32;
constexpr int kStretchesInBlock = 4;
constexpr int kThreads = kColumnsInBlock * kStretchesInBlock;
constexpr int kRowsAtOnce = 4;  // In the first pass, which then has that many loads under way.
constexpr int kMaxRingBytes = 256;

struct Job {
  ResampleImage first;  // Dense images follow it, unless they are listed.
  const ResampleImage* list = nullptr;
  uint32_t blocks_across = 0;
  uint32_t blocks_in_image = 0;
  int32_t rows_per_thread = 0;
  int32_t ring_rows = 0;  // A power of two.
};

// What the first pass leaves of one pixel.
template <ResampleRounding kRounding>
struct Between {
  using Sample = std::conditional_t<kRounding == ResampleRounding::kPillow, uint8_t,
                                    typename Resampling<kRounding>::Sum>;
  alignas(kMaxResampleChannels * sizeof(Sample)) Sample samples[kMaxResampleChannels];
};

// Adds two 16-bit weights times two of four samples: the lower two, or the upper.
template <bool kUpper>
__device__ __forceinline__ int32_t AddPair(int32_t weights, uint32_t samples, int32_t sum) {
  if constexpr (kUpper) {
    asm("dp2a.hi.s32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(weights), "r"(samples));
  } else {
    asm("dp2a.lo.s32.u32 %0, %1, %2, %0;" : "+r"(sum) : "r"(weights), "r"(samples));
  }
  return sum;
}

// From the bytes of four pixels, those of one channel.
template <int kChannels>
__device__ __forceinline__ uint32_t SamplesOf(const uint32_t (&words)[kChannels], int channel) {
  if constexpr (kChannels == 1) {
    return words[0];
  } else if constexpr (kChannels == 2) {
    return __byte_perm(words[0], words[1], 0x6420 + 0x1111 * channel);
  } else if constexpr (kChannels == 3) {
    constexpr uint32_t kEarly[] = {0x0630, 0x0741, 0x0052};
    constexpr uint32_t kLate[] = {0x5210, 0x6210, 0x7410};
    return __byte_perm(__byte_perm(words[0], words[1], kEarly[channel]), words[2], kLate[channel]);
  } else {
    const uint32_t pair = 0x40 + 0x11 * channel;
    return __byte_perm(__byte_perm(words[0], words[1], pair), __byte_perm(words[2], words[3], pair),
                       0x5410);
  }
}

// The first pass, for one output column.
template <ResampleRounding kRounding, int kChannels>
class ColumnSums {
 public:
  __device__ ColumnSums(const ResampleStep& step, const uint8_t* source, const void* coefficients,
                        int column)
      : misalignment_(reinterpret_cast<uintptr_t>(source) % sizeof(uint32_t)),
        words_(reinterpret_cast<const uint32_t*>(source - misalignment_)),
        end_(misalignment_ + static_cast<uint32_t>(step.source_bytes())),
        start_(misalignment_ + step.columns.FirstAt(coefficients, column) * kChannels),
        pitch_(step.columns.source_size * kChannels),
        last_row_(step.rows.end_read - 1),
        groups_(step.columns.taps / 4),
        weights_(step.columns.WeightsAt<int4>(coefficients, column)) {}

  __device__ void Make(int first_row, Between<kRounding> (&pixels)[kRowsAtOnce]) const {
    uint32_t starts[kRowsAtOnce];
#pragma unroll
    for (int r = 0; r < kRowsAtOnce; ++r)
      starts[r] = start_ + min(first_row + r, last_row_) * pitch_;
    const bool near_an_end =
        starts[0] < sizeof(uint32_t) ||
        starts[kRowsAtOnce - 1] + (groups_ * kChannels + 1) * sizeof(uint32_t) > end_;
    near_an_end ? Sum<true>(starts, pixels) : Sum<false>(starts, pixels);
  }

 private:
  // A word at either end of the image may hold bytes that are not the image's.
  __device__ __noinline__ static uint32_t LoadBytes(const uint32_t* words, uint32_t word,
                                                    uint32_t begin, uint32_t end) {
    uint32_t value = 0;
    for (uint32_t i = 0, at = word * sizeof(value); i < sizeof(value); ++i, ++at) {
      if (at >= begin && at < end) value |= reinterpret_cast<const uint8_t*>(words)[at] << (8 * i);
    }
    return value;
  }

  template <bool kCareful>
  __device__ __forceinline__ void Sum(const uint32_t (&starts)[kRowsAtOnce],
                                      Between<kRounding> (&pixels)[kRowsAtOnce]) const {
    int32_t lows[kRowsAtOnce][kChannels] = {};
    int32_t highs[kRowsAtOnce][kChannels] = {};
#pragma unroll 1
    for (int group = 0; group < groups_; ++group) {
      const int4 weights = __ldg(weights_ + group);  // Laid out as FourWeights.
#pragma unroll
      for (int r = 0; r < kRowsAtOnce; ++r) {
        // Four pixels are kChannels words, which straddle one more.
        const uint32_t first = starts[r] / sizeof(uint32_t) + group * kChannels;
        const uint32_t* from = words_ + first;
        uint32_t loaded[kChannels + 1];
#pragma unroll
        for (int i = 0; i <= kChannels; ++i)
          loaded[i] =
              kCareful ? LoadBytes(words_, first + i, misalignment_, end_) : __ldg(from + i);
        uint32_t words[kChannels];
#pragma unroll
        for (int i = 0; i < kChannels; ++i)
          words[i] = __funnelshift_r(loaded[i], loaded[i + 1], 8 * starts[r]);
#pragma unroll
        for (int c = 0; c < kChannels; ++c) {
          const uint32_t samples = SamplesOf(words, c);
          lows[r][c] =
              AddPair<true>(weights.z, samples, AddPair<false>(weights.x, samples, lows[r][c]));
          highs[r][c] =
              AddPair<true>(weights.w, samples, AddPair<false>(weights.y, samples, highs[r][c]));
        }
      }
    }
#pragma unroll
    for (int r = 0; r < kRowsAtOnce; ++r) {
#pragma unroll
      for (int c = 0; c < kChannels; ++c) {
        pixels[r].samples[c] =
            Resampling<kRounding>::Between(highs[r][c] * (1 << kLowWeightBits) + lows[r][c]);
      }
    }
  }

  // Offsets count bytes from `words_`, which is aligned.
  const uint32_t misalignment_;
  const uint32_t* const words_;
  const uint32_t end_;
  const uint32_t start_;
  const uint32_t pitch_;
  const int last_row_;
  const int groups_;
  const int4* const weights_;
};

// One sample with the passes in the other order. Few images need it, so nothing is kept or shared.
__device__ __noinline__ int32_t LevelHeightFirst(const ResampleStep& step, const uint8_t* samples,
                                                 const void* coefficients, int row, int column) {
  using Math = Resampling<ResampleRounding::kPillow>;
  const int left = step.columns.FirstAt(coefficients, column);
  const int pitch = step.columns.source_size * step.channel_count;
  const auto* across = step.columns.WeightsAt<FourWeights>(coefficients, column);
  const auto* down = step.rows.WeightsAt<int32_t>(coefficients, row);
  samples += step.rows.FirstAt(coefficients, row) * pitch + left * step.channel_count;
  int32_t total = 0;
  for (int x = 0; x < min(step.columns.taps, step.columns.source_size - left); ++x) {
    int32_t sum = 0;
    for (int y = 0; y < step.rows.taps; ++y)
      sum += Math::Term(__ldg(samples + y * pitch + x * step.channel_count), __ldg(down + y));
    total += Math::Term(Math::Between(sum), across[x / 4][x % 4]);
  }
  return Math::Level(total);
}

template <ResampleRounding kRounding, int kChannels>
__global__ void __launch_bounds__(kThreads) Resample(const __grid_constant__ Job job) {
  using Math = Resampling<kRounding>;
  using Sum = typename Math::Sum;
  constexpr bool kRounds = kRounding != ResampleRounding::kNone;
  extern __shared__ int4 rings[];
  __shared__ uint32_t table[kRounds ? kChannels * kLevels : 1];
  __shared__ uint64_t image_words[sizeof(ResampleImage) / sizeof(uint64_t)];

  const int thread = threadIdx.y * kColumnsInBlock + threadIdx.x;
  const uint32_t number = blockIdx.x / job.blocks_in_image;
  const uint32_t block = blockIdx.x % job.blocks_in_image;
  const ResampleImage* given = job.list != nullptr ? job.list + number : &job.first;
  if (thread < std::size(image_words))
    image_words[thread] = reinterpret_cast<const uint64_t*>(given)[thread];
  const void* const coefficients = given->coefficients;
  for (int i = thread; kRounds && i < kChannels * kLevels; i += kThreads)
    table[i] = __ldg(static_cast<const uint32_t*>(coefficients) + i);
  __syncthreads();
  const auto& image = *reinterpret_cast<const ResampleImage*>(image_words);
  const ResampleStep& step = image.step;
  const ResampleAxis rows = step.rows;

  const int column = block % job.blocks_across * kColumnsInBlock + threadIdx.x;
  const int top =
      (block / job.blocks_across * kStretchesInBlock + threadIdx.y) * job.rows_per_thread;
  const int bottom = min(top + job.rows_per_thread, rows.size);
  if (column >= step.columns.size) return;
  const int64_t earlier = job.list != nullptr ? 0 : number;
  const int size = step.output_size;
  std::byte* const output =
      static_cast<std::byte*>(image.output) +
      (earlier * step.output_elements() + column * step.columns.stride) * size;
  ResampleChannel channels[kChannels];
#pragma unroll
  for (int c = 0; c < kChannels; ++c) channels[c] = step.channels[c];
  const auto store = [&](int row, const uint32_t (&bits)[kChannels]) {
    const auto as = [&](auto* target) {
#pragma unroll
      for (int c = 0; c < kChannels; ++c) target[row * rows.stride + channels[c].offset] = bits[c];
    };
    if (size == 4) return as(reinterpret_cast<uint32_t*>(output));
    size == 2 ? as(reinterpret_cast<uint16_t*>(output)) : as(reinterpret_cast<uint8_t*>(output));
  };

  const bool has_pixels = column >= step.columns.begin && column < step.columns.end;
  uint32_t bits[kChannels];
  if (!has_pixels || top < rows.begin || bottom > rows.end) {
#pragma unroll
    for (int c = 0; c < kChannels; ++c) bits[c] = channels[c].fill;
    for (int row = top; row < bottom; ++row) {
      if (!has_pixels || row < rows.begin || row >= rows.end) store(row, bits);
    }
  }
  if (!has_pixels) return;

  const uint8_t* source = static_cast<const uint8_t*>(image.source) + earlier * step.source_bytes();
  if (kRounding == ResampleRounding::kPillow && step.height_first) {
    for (int row = max(top, rows.begin); row < min(bottom, rows.end); ++row) {
#pragma unroll
      for (int c = 0; c < kChannels; ++c)
        bits[c] =
            table[c * kLevels + LevelHeightFirst(step, source + c, coefficients, row, column)];
      store(row, bits);
    }
    return;
  }

  const ColumnSums<kRounding, kChannels> sums(step, source, coefficients, column);
  const DataType type = step.output_type;
  const auto ring = [&](int row) -> Between<kRounding>& {
    return reinterpret_cast<Between<kRounding>*>(
        rings)[(row & (job.ring_rows - 1)) * kThreads + thread];
  };
  int next = -1;  // The first source row that the ring has not had.
  for (int row = max(top, rows.begin); row < min(bottom, rows.end); ++row) {
    const int first = rows.FirstAt(coefficients, row);
    const Sum* weights = rows.WeightsAt<Sum>(coefficients, row) - first;
    // The ring may have lost it, if the window is taller than the ring.
    if (first > next || first < next - job.ring_rows) next = first;
    Sum totals[kChannels] = {};
    for (int source_row = first; source_row < first + rows.taps;) {
      if (source_row == next) {
        Between<kRounding> pixels[kRowsAtOnce] = {};
        sums.Make(next, pixels);
#pragma unroll
        for (int r = 0; r < kRowsAtOnce; ++r) ring(next++) = pixels[r];
      }
#pragma unroll 1
      for (const int end = min(first + rows.taps, next); source_row < end; ++source_row) {
        const Between<kRounding> pixel = ring(source_row);
        const Sum weight = __ldg(weights + source_row);
#pragma unroll
        for (int c = 0; c < kChannels; ++c) totals[c] += Math::Term(pixel.samples[c], weight);
      }
    }
#pragma unroll
    for (int c = 0; c < kChannels; ++c) {
      if constexpr (kRounds) {
        bits[c] = table[c * kLevels + Math::Level(totals[c])];
      } else {
        const float value = totals[c] * channels[c].scale + channels[c].bias;
        bits[c] = size == 4                 ? __float_as_uint(value)
                  : type == DataType::kFp16 ? __half_as_ushort(__float2half_rn(value))
                                            : Bf16Bits(value);
      }
    }
    store(row, bits);
  }
}

void LaunchImages(Job job, int64_t images, int row_taps, const Queue& queue) {
  const ResampleStep& step = job.first.step;
  // A longer stretch repeats less of the first pass at its top, but the GPU must be filled.
  constexpr int64_t kLongestStretch = 32;
  constexpr int64_t kBlocksPerMultiprocessor = 16;
  job.blocks_across = CeilDiv(step.columns.size, kColumnsInBlock);
  const int64_t wanted_down =
      CeilDiv(queue.limits.multiprocessors * kBlocksPerMultiprocessor, images * job.blocks_across);
  const int64_t down =
      std::min(std::max(wanted_down, CeilDiv(step.rows.size, kStretchesInBlock * kLongestStretch)),
               CeilDiv(step.rows.size, kStretchesInBlock));
  job.rows_per_thread = static_cast<int32_t>(CeilDiv(step.rows.size, down * kStretchesInBlock));
  job.blocks_in_image =
      job.blocks_across * CeilDiv(step.rows.size, job.rows_per_thread * kStretchesInBlock);
  WithResampling(step, [&]<ResampleRounding kRounding, int kChannels>() {
    constexpr int kPixelBytes = sizeof(Between<kRounding>);
    job.ring_rows =
        std::bit_ceil<unsigned>(std::min(row_taps + kRowsAtOnce - 1, kMaxRingBytes / kPixelBytes));
    Resample<kRounding, kChannels>
        <<<images * job.blocks_in_image, dim3(kColumnsInBlock, kStretchesInBlock),
           job.ring_rows * kPixelBytes * kThreads, queue.stream>>>(job);
  });
}

}  // namespace

void Launch(const ResampleStep& step, const StepArgs& args, const Queue& queue) {
  LaunchImages({{step, args.inputs[0], args.coefficients, args.outputs[0]}}, step.images,
               step.rows.taps, queue);
}

void Launch(std::span<const ResampleImage> images, const ResampleImage* on_gpu,
            const Queue& queue) {
  const auto taps_of = [](const ResampleImage& image) { return image.step.rows.taps; };
  LaunchImages({images[0], on_gpu}, std::ssize(images),
               taps_of(*std::ranges::max_element(images, {}, taps_of)), queue);
}

}  // namespace fenc::cuda
