#include <algorithm>
#include <cstring>
#include <utility>

#include "kernels/core/hashes.h"
#include "kernels/cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/columns.cc"
#include <hwy/foreach_target.h>  // Must precede highway.h.
#include <hwy/highway.h>

#include "kernels/cpu/lookup_words-inl.h"
#include "kernels/cpu/plain_columns-inl.h"

HWY_BEFORE_NAMESPACE();
namespace fenc::cpu::HWY_NAMESPACE {

// Runs each instruction over a block of rows, which spreads the cost of interpreting it.
class ColumnMachine {
 public:
  static constexpr int kRows = CodeBlock::kSize;

  ColumnMachine(const ColumnsStep& step, const StepArgs& args) : step_(step), args_(args) {
    for (int i = 0; i <= kColumnRegisters; ++i) registers_[i] = storage_[i];
  }

  void RunBlock(int64_t first_row, std::span<const ColumnInstruction> instructions) {
    first_row_ = first_row;
    size_ = static_cast<int>(std::min<int64_t>(kRows, step_.rows - first_row));
    for (size_t i = 0; i < instructions.size(); ++i) {
      i += StoreOneHot(instructions.subspan(i));
      const ColumnInstruction& instruction = instructions[i];
      // A result goes to the spare register and then swaps in, so it never overlaps its sources.
      Word*& result = registers_[kColumnRegisters];
      switch (instruction.kind) {
        case ColumnInstruction::Kind::kLoad:
          Load(instruction, result);
          break;
        case ColumnInstruction::Kind::kApply:
          ApplyFunction(instruction, result);
          break;
        case ColumnInstruction::Kind::kLookUp:
          LookUp(instruction, result);
          break;
        case ColumnInstruction::Kind::kHash:
          Hash(instruction.hash(), Operand(instruction, 0), result);
          break;
      }
      if (instruction.output_column >= 0)
        StoreColumn(step_, instruction.output_column, result, first_row_, size_, args_.outputs[0]);
      std::swap(result, registers_[instruction.target]);
    }
  }

 private:
  // Whether the two make one column of a one-hot: Where(register == constant, hot, cold) in FP32.
  static bool IsOneHotPair(const ColumnInstruction& test, const ColumnInstruction& choice) {
    return test.function.op == Op::kEqual && test.function.operand == DataType::kInt64 &&
           test.sources[0] >= 0 && test.sources[1] < 0 && test.output_column < 0 &&
           choice.function.op == Op::kWhere && choice.function.result == DataType::kFp32 &&
           std::cmp_equal(choice.sources[0], test.target) && choice.sources[1] < 0 &&
           choice.sources[2] < 0 && choice.output_column >= 0;
  }

  // A one-hot is such a pair for each category. Row by row it is a copy and one store, so this
  // writes all but the last pair's columns that way, and returns how many instructions it has done.
  // No one misses their results, as the last pair writes over the same registers.
  size_t StoreOneHot(std::span<const ColumnInstruction> code) const {
    constexpr size_t kMost = 256;
    if (code.size() < 4 || !IsOneHotPair(code[0], code[1])) return 0;
    const ColumnInstruction& test = code[0];
    const ColumnInstruction& choice = code[1];
    if (std::cmp_equal(test.target, test.sources[0]) ||
        std::cmp_equal(choice.target, test.sources[0]))
      return 0;
    const auto first = static_cast<uint64_t>(test.constants[1]);
    float hot[kMost + 1];
    float cold[kMost];
    size_t count = 0;
    for (; count < kMost && 2 * count + 3 < code.size(); ++count) {
      const ColumnInstruction& next_test = code[2 * count + 2];
      const ColumnInstruction& next_choice = code[2 * count + 3];
      if (!IsOneHotPair(next_test, next_choice) || next_test.sources[0] != test.sources[0] ||
          next_test.target != test.target || next_choice.target != choice.target ||
          static_cast<uint64_t>(next_test.constants[1]) != first + count + 1 ||
          std::cmp_not_equal(next_choice.output_column, choice.output_column + count + 1))
        break;
      hot[count] = FromWord<float>(code[2 * count + 1].constants[1]);
      cold[count] = FromWord<float>(code[2 * count + 1].constants[2]);
    }
    hot[count] = 0;  // Any other code lands in the last pair's column, which is written next.
    const Word* codes = registers_[test.sources[0]];
    const int64_t width = step_.width;
    float* row = static_cast<float*>(args_.outputs[0]) + first_row_ * width + choice.output_column;
    for (int i = 0, size = size_; i < size && count > 0; ++i, row += width) {
      const uint64_t place = std::min(static_cast<uint64_t>(codes[i]) - first, count);
      CopyFloats(cold, count, row);
      row[place] = hot[place];
    }
    return 2 * count;
  }

  // For so few that a call of memcpy would cost more than the copying.
  static HWY_INLINE void CopyFloats(const float* from, size_t count, float* to) {
    constexpr size_t kRun = 4;
    if (count < kRun) {
      for (const size_t i : {size_t{0}, count / 2, count - 1}) to[i] = from[i];
      return;
    }
    for (size_t i = 0; i < count; i += kRun) {
      const size_t at = std::min(i, count - kRun);
      std::memcpy(to + at, from + at, kRun * sizeof(float));
    }
  }

  void Load(const ColumnInstruction& instruction, Word* result) const {
    const Word* words = LoadColumn(
        instruction.function.result, args_.inputs[ColumnsStep::kFirstTensor + instruction.which],
        instruction.width, instruction.column, first_row_, size_, result);
    if (words != result) std::copy_n(words, size_, result);
  }

  const Word* Operand(const ColumnInstruction& instruction, int i) {
    if (instruction.sources[i] >= 0) return registers_[instruction.sources[i]];
    std::fill_n(constants_[i], size_, instruction.constants[i]);
    return constants_[i];
  }

  void ApplyFunction(const ColumnInstruction& instruction, Word* HWY_RESTRICT result) {
    const Word* a = Operand(instruction, 0);
    const Word* b = Operand(instruction, 1);
    const Word* c = instruction.function.op == Op::kWhere ? Operand(instruction, 2) : b;
    WithFunction(instruction.function,
                 [=, size = size_](auto f) { Map(f, a, b, c, size, result); });
    if (!instruction.needs_narrowing()) return;
    for (int i = 0; i < size_; ++i) {
      result[i] = Narrow(instruction.function.result, result[i]);
    }
  }

  template <typename F>
  static void Map(F f, const Word* a, const Word* b, const Word* c, int size,
                  Word* HWY_RESTRICT result) {
    for (int i = 0; i < size; ++i) result[i] = f(a[i], b[i], c[i]);
  }

  void Hash(HashFunction function, const Word* words, Word* HWY_RESTRICT result) const {
    for (int i = 0; i < size_; ++i) {
      result[i] = function.operand == DataType::kBytes
                      ? HashOf(function, RefOf(TextOfWord(words[i])))
                      : HashOf(function, words[i]);
    }
  }

  void LookUp(const ColumnInstruction& instruction, Word* HWY_RESTRICT result) {
    const TableView& table = args_.tables[instruction.which];
    const DataType key_type = instruction.function.operand;
    const Word* keys = Operand(instruction, 0);
    const int unknown = LookUpRun(args_, instruction.which, key_type, keys, size_,
                                  instruction.constants[2], result);
    StepStatus& status = args_.table_statuses[instruction.which];
    status.unknown_keys += unknown;
    if (unknown > 0 && instruction.unknown_fails) {
      const int row = FirstUnknown(table, key_type, keys, size_);
      status.Fail((first_row_ + row) * instruction.width + instruction.column, keys[row]);
    }
  }

  const ColumnsStep& step_;
  const StepArgs& args_;
  int64_t first_row_ = 0;
  int size_ = 0;
  Word* registers_[kColumnRegisters + 1];
  alignas(64) Word storage_[kColumnRegisters + 1][kRows];
  alignas(64) Word constants_[3][kRows];
};

void Columns(const ColumnsStep& step, const StepArgs& args) {
  const std::span plain(static_cast<const PlainColumn*>(args.inputs[0]), step.plain_columns);
  const std::span code(static_cast<const ColumnInstruction*>(args.inputs[1]), step.instructions);
  ColumnMachine machine(step, args);
  const auto [top, bottom] = args.share.Of(step.rows, ColumnMachine::kRows);
  for (int64_t first = top; first < bottom; first += kPlainRows) {
    const int64_t end = std::min<int64_t>(first + kPlainRows, bottom);
    MakePlainColumns(step, args, plain, first, static_cast<int>(end - first));
    for (int64_t row = first; row < end; row += ColumnMachine::kRows) machine.RunBlock(row, code);
  }
}

}  // namespace fenc::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace fenc::cpu {

HWY_EXPORT(Columns);

void Run(const ColumnsStep& step, const StepArgs& args) {
  HWY_DYNAMIC_DISPATCH(Columns)(step, args);
}

}  // namespace fenc::cpu
#endif
