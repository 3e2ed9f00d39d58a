// Makes a ColumnsStep's plain columns. Included once for every instruction set.
#if defined(FENC_KERNELS_CPU_PLAIN_COLUMNS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FENC_KERNELS_CPU_PLAIN_COLUMNS_INL_H
#undef FENC_KERNELS_CPU_PLAIN_COLUMNS_INL_H
#else
#define FENC_KERNELS_CPU_PLAIN_COLUMNS_INL_H
#endif

#include <algorithm>
#include <span>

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

inline void StorePlain(const ColumnsStep& step, const PlainColumn& plain, const Word* words,
                       int64_t first, int size, void* output) {
  if (step.type != DataType::kFp32)
    return StoreColumn(step, plain.output_column, words, first, size, output);
  const int64_t width = step.width;
  const int64_t start = first * width + plain.output_column;
  WithPlainValue(plain.value_type, [&, stages = plain]<typename T>(T) {
    float* HWY_RESTRICT target = static_cast<float*>(output) + start;
    for (int i = 0; i < size; ++i)
      target[i * width] = stages.Finish(static_cast<float>(FromWord<T>(words[i])));
  });
}

inline void MakePlainColumns(const ColumnsStep& step, const StepArgs& args,
                             std::span<const PlainColumn> columns, int64_t first, int rows) {
  if (rows < kMinRowsForBlocks) {
    for (int i = 0; i < rows; ++i) MakePlainRow(step, args, columns, first + i);
    return;
  }
  alignas(64) Word loaded[kPlainRows];
  alignas(64) Word values[kPlainRows];
  for (const PlainColumn& plain : columns) {
    const void* input = args.inputs[ColumnsStep::kFirstTensor + plain.input];
    const Word* words =
        LoadColumn(plain.input_type, input, plain.width, plain.column, first, rows, loaded);
    if (plain.table != PlainColumn::kNoTable) {
      args.table_statuses[plain.table].unknown_keys +=
          LookUpRun(args, plain.table, plain.input_type, words, rows, plain.default_value, values);
      words = values;
    }
    StorePlain(step, plain, words, first, rows, args.outputs[0]);
  }
}

}  // namespace fenc::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
