// Makes a ColumnsStep's plain columns. Included once for every instruction set.
#if defined(FENC_KERNELS_CPU_PLAIN_COLUMNS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FENC_KERNELS_CPU_PLAIN_COLUMNS_INL_H
#undef FENC_KERNELS_CPU_PLAIN_COLUMNS_INL_H
#else
#define FENC_KERNELS_CPU_PLAIN_COLUMNS_INL_H
#endif

#include <algorithm>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>

#include <hwy/highway.h>

#include "kernels/core/step.h"
#include "kernels/cpu/lookup_words-inl.h"

HWY_BEFORE_NAMESPACE();
namespace fenc::cpu::HWY_NAMESPACE {

// A column runs down this many rows at a time, so that its table stays in the cache meanwhile.
inline constexpr int kPlainRows = kRunWords;
// With fewer rows, staging a block costs more than it saves.
inline constexpr int kMinRowsForBlocks = 8;

inline void MakePlainRow(const ColumnsStep& step, const StepArgs& args,
                         std::span<const PlainColumn> columns, int64_t row) {
  for (const PlainColumn& plain : columns) {
    Word word = LoadWord(plain.input_type, args.inputs[ColumnsStep::kFirstTensor + plain.input],
                         row * plain.width + plain.column);
    if (plain.table != PlainColumn::kNoTable) {
      const Word key = std::exchange(word, plain.default_value);
      const bool known = LookUpWord(args.tables[plain.table], plain.input_type, key, word);
      args.table_statuses[plain.table].unknown_keys += known ? 0 : 1;
    }
    const int64_t place = row * step.width + plain.output_column;
    if (step.type != DataType::kFp32) {
      StoreWord(step.type, args.outputs[0], place, word);
      continue;
    }
    WithPlainValue(plain.value_type, [&]<typename T>(T) {
      static_cast<float*>(args.outputs[0])[place] =
          plain.Finish(static_cast<float>(FromWord<T>(word)));
    });
  }
}

// Returns `size` rows' elements as words, in `buffer` unless they are words already.
inline const Word* LoadColumn(DataType type, const void* input, int64_t width, int64_t column,
                              int64_t first, int size, Word* HWY_RESTRICT buffer) {
  const Word* words = buffer;
  WithStoredType(type, [&]<typename T>(T) {
    const T* source = static_cast<const T*>(input) + first * width + column;
    if (width > 1) {
      for (int i = 0; i < size; ++i) buffer[i] = ToWord(source[i * width]);
      return;
    }
    // With many inputs there are more streams than the hardware's prefetcher follows, so prefetch
    // the start of this column's next block. The hardware continues from there.
    for (int i = 0; i < 2 * CodeBlock::kSize; i += 64 / sizeof(T))
      __builtin_prefetch(source + size + i);
    if constexpr (std::is_same_v<T, Word>) {
      words = source;
    } else {
      for (int i = 0; i < size; ++i) buffer[i] = ToWord(source[i]);
    }
  });
  return words;
}

inline void StoreColumn(const ColumnsStep& step, int64_t column, const Word* words, int64_t first,
                        int size, void* output) {
  WithStoredType(step.type, [&, width = int64_t{step.width}]<typename T>(T) {
    T* HWY_RESTRICT target = static_cast<T*>(output) + first * width + column;
    for (int i = 0; i < size; ++i) target[i * width] = FromWord<T>(words[i]);
  });
}

// Neighbouring FP32 columns on their way to the output. Stored one at a time, each would visit
// every row's cache line again.
class ColumnTile {
 public:
  ColumnTile(float* first_row, int64_t width, int rows)
      : first_row_(first_row), width_(width), rows_(rows) {}

  void Add(const PlainColumn& plain, const Word* words) {
    if (size_ == kColumns || plain.output_column != first_column_ + size_) Store();
    if (size_ == 0) first_column_ = plain.output_column;
    float* HWY_RESTRICT values = columns_[size_++];
    const PlainColumn stages = plain;
    const int rows = rows_;
    WithPlainValue(plain.value_type, [&]<typename T>(T) {
      if constexpr (std::is_integral_v<T>) {
        // Most codes fit in an int32, and only that has a conversion in AVX2.
        uint64_t beyond = 0;
        for (int i = 0; i < rows; ++i) {
          beyond |= (static_cast<uint64_t>(words[i]) + 0x80000000U) >> 32;
          values[i] = stages.Finish(static_cast<float>(static_cast<int32_t>(words[i])));
        }
        if (beyond == 0) return;
      }
      for (int i = 0; i < rows; ++i)
        values[i] = stages.Finish(static_cast<float>(FromWord<T>(words[i])));
    });
  }

  // The last square across and down may overlap the one before it.
  void Store() {
    const int size = std::exchange(size_, 0);
    const int64_t width = width_;
    const int rows = rows_;
    float* const output = first_row_ + first_column_;
    if (size < kSide) {
      for (int row = 0; size > 0 && row < rows; ++row) {
        for (int i = 0; i < size; ++i) output[row * width + i] = columns_[i][row];
      }
      return;
    }
    for (int down = 0; down < rows; down += kSide) {
      const int row = std::min(down, rows - kSide);
      for (int across = 0; across < size; across += kSide) {
        const int column = std::min(across, size - kSide);
        StoreSquare(column, row, output + row * width + column, width);
      }
    }
  }

 private:
  static constexpr int kColumns = 16;
  static constexpr int kSide = 4;
  static_assert(kMinRowsForBlocks >= kSide);

  HWY_INLINE void StoreSquare(int column, int row, float* corner, int64_t width) const {
    namespace hn = hwy::HWY_NAMESPACE;
    const hn::FixedTag<float, kSide> d;
    const auto load = [&](int i) HWY_ATTR { return hn::LoadU(d, columns_[column + i] + row); };
    const auto upper_even = hn::InterleaveLower(d, load(0), load(2));
    const auto upper_odd = hn::InterleaveLower(d, load(1), load(3));
    const auto lower_even = hn::InterleaveUpper(d, load(0), load(2));
    const auto lower_odd = hn::InterleaveUpper(d, load(1), load(3));
    hn::StoreU(hn::InterleaveLower(d, upper_even, upper_odd), d, corner);
    hn::StoreU(hn::InterleaveUpper(d, upper_even, upper_odd), d, corner + width);
    hn::StoreU(hn::InterleaveLower(d, lower_even, lower_odd), d, corner + 2 * width);
    hn::StoreU(hn::InterleaveUpper(d, lower_even, lower_odd), d, corner + 3 * width);
  }

  float* first_row_;
  int64_t width_;
  int rows_;
  int first_column_ = 0;
  int size_ = 0;
  // The extra cache line keeps the columns from competing for the same sets of the cache.
  alignas(64) float columns_[kColumns][kPlainRows + 16];
};

// It is not inlined, so that a call of a few rows does not step over its large buffers.
static HWY_NOINLINE void MakePlainBlock(const ColumnsStep& step, const StepArgs& args,
                                        std::span<const PlainColumn> columns, int64_t first,
                                        int rows) {
  alignas(64) Word loaded[kPlainRows];
  alignas(64) Word values[kPlainRows];
  std::optional<ColumnTile> tile;
  if (step.type == DataType::kFp32)
    tile.emplace(static_cast<float*>(args.outputs[0]) + first * step.width, step.width, rows);
  for (const PlainColumn& plain : columns) {
    const void* input = args.inputs[ColumnsStep::kFirstTensor + plain.input];
    const Word* words =
        LoadColumn(plain.input_type, input, plain.width, plain.column, first, rows, loaded);
    if (plain.table != PlainColumn::kNoTable) {
      args.table_statuses[plain.table].unknown_keys +=
          LookUpRun(args, plain.table, plain.input_type, words, rows, plain.default_value, values);
      words = values;
    }
    if (tile) {
      tile->Add(plain, words);
    } else {
      StoreColumn(step, plain.output_column, words, first, rows, args.outputs[0]);
    }
  }
  if (tile) tile->Store();
}

inline void MakePlainColumns(const ColumnsStep& step, const StepArgs& args,
                             std::span<const PlainColumn> columns, int64_t first, int rows) {
  if (rows >= kMinRowsForBlocks) return MakePlainBlock(step, args, columns, first, rows);
  for (int i = 0; i < rows; ++i) MakePlainRow(step, args, columns, first + i);
}

}  // namespace fenc::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
