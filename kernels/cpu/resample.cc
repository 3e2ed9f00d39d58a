// The output is made in strips of columns. For each, the first pass leaves its rows in a ring, from
// which the second takes them, so a source row is summed once however many output rows read it.

#include <algorithm>
#include <bit>
#include <vector>

#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/resample.cc"
#include <hwy/foreach_target.h>  // Must precede highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace fenc::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int kStripColumns = 256;
constexpr int kRingRows = 32;
constexpr int kRowsAtOnce = 4;  // In the first pass, which then reads each weight once for all.
// Every pixel has this many lanes between the passes, so that it is one 16-byte block of a vector.
constexpr int kLanes = kMaxResampleChannels;
constexpr int kBlockBytes = 16;

using Sums = int32_t[kStripColumns * kLanes];

// The first pass over kRowsAtOnce rows. A vector holds one pixel of each of one or two rows.
template <int kChannels>
void SumColumns(const ResampleAxis& columns, const void* coefficients, int begin, int end,
                const uint8_t* const* rows, Sums* sums) {
  const hn::CappedTag<uint8_t, 2 * kBlockBytes> bytes;
  const hn::Repartition<int16_t, decltype(bytes)> shorts;
  const hn::Repartition<int32_t, decltype(bytes)> ints;
  const hn::Full128<uint8_t> block;
  constexpr int kBlocks = hn::MaxLanes(bytes) / kBlockBytes;
  constexpr int kVectors = kRowsAtOnce / kBlocks;

  // For each channel, the samples of two neighbouring pixels, widened to 16 bits.
  const auto pick_pair = [&](int first_pixel) {
    constexpr uint8_t kZero = 0x80;
    alignas(kBlockBytes) uint8_t picks[kBlockBytes];
    for (int i = 0; i < kBlockBytes; ++i) {
      const int channel = i / 4;
      const int pixel = first_pixel + i / 2 % 2;
      picks[i] = i % 2 == 0 && channel < kChannels ? pixel * kChannels + channel : kZero;
    }
    return hn::LoadDup128(bytes, picks);
  };
  const hn::Vec<decltype(bytes)> picks[] = {pick_pair(0), pick_pair(2)};
  const auto spread = [&](const std::array<int16_t, 2>& pair) {
    return hn::BitCast(shorts, hn::Set(ints, std::bit_cast<int32_t>(pair)));
  };

  for (int column = begin; column < end; ++column) {
    const FourWeights* weights = columns.WeightsAt<FourWeights>(coefficients, column);
    int64_t at = int64_t{columns.FirstAt(coefficients, column)} * kChannels;
    hn::Vec<decltype(ints)> lows[kVectors];
    hn::Vec<decltype(ints)> highs[kVectors];
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) lows[v] = highs[v] = hn::Zero(ints);
    for (int tap = 0; tap < columns.taps; tap += 4, at += int64_t{4} * kChannels, ++weights) {
      HWY_UNROLL(4)
      for (int v = 0; v < kVectors; ++v) {
#if HWY_MAX_BYTES > 16
        const auto pixels = hn::Combine(bytes, hn::LoadU(block, rows[2 * v + 1] + at),
                                        hn::LoadU(block, rows[2 * v] + at));
#else
        const auto pixels = hn::LoadU(block, rows[v] + at);
#endif
        HWY_UNROLL(2)
        for (int pair = 0; pair < 2; ++pair) {
          const auto samples = hn::BitCast(shorts, hn::TableLookupBytesOr0(pixels, picks[pair]));
          lows[v] += hn::WidenMulPairwiseAdd(ints, samples, spread(weights->pairs[pair].low));
          highs[v] += hn::WidenMulPairwiseAdd(ints, samples, spread(weights->pairs[pair].high));
        }
      }
    }
    const int lane = (column - begin) * kLanes;
    HWY_UNROLL(4)
    for (int v = 0; v < kVectors; ++v) {
      const auto sum = hn::ShiftLeft<kLowWeightBits>(highs[v]) + lows[v];
#if HWY_MAX_BYTES > 16
      const hn::Half<decltype(ints)> half;
      hn::StoreU(hn::LowerHalf(half, sum), half, sums[2 * v] + lane);
      hn::StoreU(hn::UpperHalf(half, sum), half, sums[2 * v + 1] + lane);
#else
      hn::StoreU(sum, ints, sums[v] + lane);
#endif
    }
  }
}

// The same for one row, where a vector would read past the end of the source.
void SumColumnsSlowly(const ResampleStep& step, const void* coefficients, int begin, int end,
                      const uint8_t* row, int32_t* sums) {
  const ResampleAxis& columns = step.columns;
  std::fill_n(sums, (end - begin) * kLanes, 0);
  for (int column = begin; column < end; ++column, sums += kLanes) {
    const FourWeights* weights = columns.WeightsAt<FourWeights>(coefficients, column);
    const int first = columns.FirstAt(coefficients, column);
    for (int tap = 0; tap < std::min(columns.taps, columns.source_size - first); ++tap) {
      for (int channel = 0; channel < step.channel_count; ++channel) {
        sums[channel] +=
            weights[tap / 4][tap % 4] * row[(first + tap) * step.channel_count + channel];
      }
    }
  }
}

// Finishes the sums of `count` pixels of a row, and writes them.
template <ResampleRounding kRounding, int kChannels, typename Bits>
void Store(const ResampleStep& step, const void* coefficients, int count,
           typename Resampling<kRounding>::Sum* HWY_RESTRICT totals, Bits* HWY_RESTRICT output) {
  const int64_t stride = step.columns.stride;
  if constexpr (kRounding != ResampleRounding::kNone) {
    for (int i = 0; i < count * kLanes; ++i) totals[i] = Resampling<kRounding>::Level(totals[i]);
  }
  for (int channel = 0; channel < kChannels; ++channel) {
    const ResampleChannel facts = step.channels[channel];
    const auto each = [&](auto bits_of) {
      for (int i = 0; i < count; ++i) {
        output[facts.offset + i * stride] =
            static_cast<Bits>(bits_of(totals[i * kLanes + channel]));
      }
    };
    if constexpr (kRounding != ResampleRounding::kNone) {
      const uint32_t* table =
          static_cast<const uint32_t*>(coefficients) + int64_t{channel} * kLevels;
      each([&](int32_t level) { return table[level]; });
    } else if constexpr (sizeof(Bits) == sizeof(float)) {
      each([&](float sum) { return BitCast<uint32_t>(sum * facts.scale + facts.bias); });
    } else if (step.output_type == DataType::kFp16) {
      each([&](float sum) { return Half(sum * facts.scale + facts.bias).bits; });
    } else {
      each([&](float sum) { return Bf16Bits(sum * facts.scale + facts.bias); });
    }
  }
}

// The columns [begin, end) of one image, none of which is padding.
template <ResampleRounding kRounding, int kChannels>
class Strip {
  using Math = Resampling<kRounding>;
  using Sum = typename Math::Sum;

 public:
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): the ring is written before it is read.
  Strip(const ResampleStep& step, const void* coefficients, const uint8_t* source, int begin,
        int end)
      : step_(step),
        coefficients_(coefficients),
        source_(source),
        begin_(begin),
        end_(end),
        // No larger than it must be, so that it stays in the first cache.
        ring_rows_(static_cast<int>(
            std::bit_ceil<unsigned>(std::min(step.rows.taps + kRowsAtOnce - 1, kRingRows)))) {}

  // `output` is the row's first element. Rows must be asked for in order.
  template <typename Bits>
  void MakeRow(int row, Bits* output) {
    const int lanes = (end_ - begin_) * kLanes;
    const int first = step_.rows.FirstAt(coefficients_, row);
    const Sum* weights = step_.rows.WeightsAt<Sum>(coefficients_, row);
    // The ring may have lost it, if the window is taller than the ring.
    if (first > next_ || first < next_ - ring_rows_) next_ = first;
    alignas(64) Sum totals[kStripColumns * kLanes];
    std::fill_n(totals, lanes, 0);
    for (int tap = 0; tap < step_.rows.taps; ++tap) {
      if (first + tap == next_) SumNextRows();
      const Sum* HWY_RESTRICT between = ring_[(first + tap) & (ring_rows_ - 1)];
      const Sum weight = weights[tap];
      for (int i = 0; i < lanes; ++i) totals[i] += Math::Term(between[i], weight);
    }
    Store<kRounding, kChannels>(step_, coefficients_, end_ - begin_, totals,
                                output + int64_t{begin_} * step_.columns.stride);
  }

 private:
  void SumNextRows() {
    const ResampleAxis& columns = step_.columns;
    const int64_t pitch = int64_t{columns.source_size} * kChannels;
    const uint8_t* rows[kRowsAtOnce];
    for (int i = 0; i < kRowsAtOnce; ++i)
      rows[i] = source_ + std::min(next_ + i, step_.rows.end_read - 1) * pitch;
    const int64_t reach =
        int64_t{columns.FirstAt(coefficients_, end_ - 1) + columns.taps - 4} * kChannels +
        kBlockBytes;
    alignas(64) Sums sums[kRowsAtOnce];
    if (rows[kRowsAtOnce - 1] - source_ + reach <= step_.source_bytes()) {
      SumColumns<kChannels>(columns, coefficients_, begin_, end_, rows, sums);
    } else {
      for (int i = 0; i < kRowsAtOnce; ++i)
        SumColumnsSlowly(step_, coefficients_, begin_, end_, rows[i], sums[i]);
    }
    const int lanes = (end_ - begin_) * kLanes;
    for (const Sums& row : sums) {
      Sum* HWY_RESTRICT between = ring_[next_++ & (ring_rows_ - 1)];
      for (int i = 0; i < lanes; ++i) between[i] = Math::Between(row[i]);
    }
  }

  const ResampleStep& step_;
  const void* const coefficients_;
  const uint8_t* const source_;
  const int begin_;
  const int end_;
  const int ring_rows_;
  int next_ = -1;  // The first source row that the ring has not had.
  alignas(64) Sum ring_[kRingRows][kStripColumns * kLanes];
};

// The same columns with the passes in the other order. Nothing is shared between output rows.
template <int kChannels>
class HeightFirstStrip {
  using Math = Resampling<ResampleRounding::kPillow>;

 public:
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): the sums are written before they are
  // read.
  HeightFirstStrip(const ResampleStep& step, const void* coefficients, const uint8_t* source,
                   int begin, int end)
      : step_(step),
        coefficients_(coefficients),
        source_(source),
        begin_(begin),
        end_(end),
        reach_(step.columns.FirstAt(coefficients, end - 1) + step.columns.taps),
        between_(kRowsAtOnce * int64_t{reach_} * kChannels + kBlockBytes) {}

  // As for Strip.
  template <typename Bits>
  void MakeRow(int row, Bits* output) {
    if (row >= first_row_ + kRowsAtOnce) SumRowsFrom(first_row_ = row);
    Store<ResampleRounding::kPillow, kChannels>(step_, coefficients_, end_ - begin_,
                                                sums_[row - first_row_],
                                                output + int64_t{begin_} * step_.columns.stride);
  }

 private:
  void SumRowsFrom(int first_row) {
    const uint8_t* rows[kRowsAtOnce];
    for (int i = 0; i < kRowsAtOnce; ++i) {
      uint8_t* levels = between_.data() + i * int64_t{reach_} * kChannels;
      if (first_row + i < step_.rows.end) SumSourceRows(first_row + i, levels);
      rows[i] = levels;
    }
    SumColumns<kChannels>(step_.columns, coefficients_, begin_, end_, rows, sums_);
  }

  void SumSourceRows(int row, uint8_t* HWY_RESTRICT levels) const {
    const int64_t pitch = int64_t{step_.columns.source_size} * kChannels;
    const int64_t stop = std::min(int64_t{reach_} * kChannels, pitch);
    const int32_t* weights = step_.rows.WeightsAt<int32_t>(coefficients_, row);
    const uint8_t* top = source_ + step_.rows.FirstAt(coefficients_, row) * pitch;
    for (int64_t at = int64_t{step_.columns.FirstAt(coefficients_, begin_)} * kChannels;
         at < stop;) {
      alignas(64) Sums totals;
      const int64_t count = std::min(std::ssize(totals), stop - at);
      std::fill_n(totals, count, 0);
      for (int tap = 0; tap < step_.rows.taps; ++tap) {
        const uint8_t* samples = top + tap * pitch + at;
        for (int64_t i = 0; i < count; ++i) totals[i] += Math::Term(samples[i], weights[tap]);
      }
      for (int64_t i = 0; i < count; ++i)
        levels[at + i] = static_cast<uint8_t>(Math::Level(totals[i]));
      at += count;
    }
  }

  const ResampleStep& step_;
  const void* const coefficients_;
  const uint8_t* const source_;
  const int begin_;
  const int end_;
  const int reach_;  // The source column past the last tap.
  std::vector<uint8_t> between_;
  int first_row_ = -kRowsAtOnce;  // Of those in `sums_`.
  alignas(64) Sums sums_[kRowsAtOnce];
};

template <typename Bits>
void FillPadding(const ResampleStep& step, int row, Bits* output) {
  const ResampleAxis& columns = step.columns;
  const bool has_pixels = row >= step.rows.begin && row < step.rows.end;
  for (const ResampleChannel& channel : std::span(step.channels).first(step.channel_count)) {
    for (const auto& [begin, end] : {std::pair(0, has_pixels ? columns.begin : columns.end),
                                     std::pair(columns.end, columns.size)}) {
      for (int64_t column = begin; column < end; ++column)
        output[channel.offset + column * columns.stride] = static_cast<Bits>(channel.fill);
    }
  }
}

// The rows [top, bottom) of one image.
template <typename AnyStrip>
void ResampleRows(const ResampleStep& step, const void* coefficients, const uint8_t* source,
                  int top, int bottom, std::byte* output) {
  const auto at_row = [&](int64_t row, auto&& visit) {
    std::byte* start = output + row * step.rows.stride * step.output_size;
    if (step.output_size == 1) return visit(reinterpret_cast<uint8_t*>(start));
    if (step.output_size == 2) return visit(reinterpret_cast<uint16_t*>(start));
    return visit(reinterpret_cast<uint32_t*>(start));
  };
  for (int row = top; row < bottom; ++row)
    at_row(row, [&](auto* start) { FillPadding(step, row, start); });
  for (int left = step.columns.begin; left < step.columns.end; left += kStripColumns) {
    AnyStrip strip(step, coefficients, source, left,
                   std::min(left + kStripColumns, step.columns.end));
    for (int row = std::max(top, step.rows.begin); row < std::min(bottom, step.rows.end); ++row)
      at_row(row, [&](auto* start) { strip.MakeRow(row, start); });
  }
}

void Resample(const ResampleStep& step, const StepArgs& args) {
  const int64_t height = step.rows.size;
  const auto [begin, end] = args.share.Of(step.images * height);
  for (int64_t image = begin / height; image * height < end; ++image) {
    const auto top = static_cast<int>(std::max<int64_t>(begin - image * height, 0));
    const auto bottom = static_cast<int>(std::min(end - image * height, height));
    WithResampling(step, [&]<ResampleRounding kRounding, int kChannels>() {
      const auto resample = step.height_first ? ResampleRows<HeightFirstStrip<kChannels>>
                                              : ResampleRows<Strip<kRounding, kChannels>>;
      resample(step, args.coefficients,
               static_cast<const uint8_t*>(args.inputs[0]) + image * step.source_bytes(), top,
               bottom,
               static_cast<std::byte*>(args.outputs[0]) +
                   image * step.output_elements() * step.output_size);
    });
  }
}

}  // namespace fenc::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fenc::cpu {

HWY_EXPORT(Resample);

void Run(const ResampleStep& step, const StepArgs& args) {
  HWY_DYNAMIC_DISPATCH(Resample)(step, args);
}

}  // namespace fenc::cpu
#endif
