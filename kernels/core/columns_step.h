// A whole feature pipeline as one step: short programs that each make some columns of the output.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/core/function.h"
#include "kernels/core/hash_step.h"

namespace fenc {

inline constexpr int kColumnRegisters = 12;
inline constexpr int kMaxColumnInputs = 256;

struct ColumnInstruction {
  enum class Kind : uint8_t { kLoad, kApply, kLookUp, kHash };
  static constexpr int8_t kConstant = -1;

  static ColumnInstruction Of(const HashFunction& hash) {
    return {.kind = Kind::kHash,
            .function = {Op::kCopy, hash.operand, hash.result},
            .which = static_cast<int32_t>(hash.algorithm),
            .constants = {0, ToWord(hash.of_digits), ToWord(hash.parameter)}};
  }

  FENC_HOST_DEVICE HashFunction hash() const {
    return {static_cast<HashFunction::Algorithm>(which), function.operand, function.result,
            constants[1] != 0, FromWord<uint64_t>(constants[2])};
  }

  // Whether a result must be wrapped to its type before the next instruction reads it.
  FENC_HOST_DEVICE bool needs_narrowing() const {
    const DataType type = function.result;
    return kind == Kind::kApply &&
           (type == DataType::kInt8 || type == DataType::kInt16 || type == DataType::kInt32 ||
            type == DataType::kUint8 || type == DataType::kUint16 || type == DataType::kUint32);
  }

  Kind kind = Kind::kApply;
  Function function;  // A load has only a result; a lookup's operand is its key.
  bool unknown_fails = false;
  uint8_t target = 0;
  std::array<int8_t, 3> sources = {kConstant, kConstant, kConstant};  // Registers.
  int32_t output_column = -1;                                         // Where to store it, or -1.

  // For a load, which input; for a lookup, which table. In both, the element's position in its
  // tensor is row * width + column.
  //
  // The constants of a function of text are the host's pointers. The GPU has them in the input
  // `which` instead, where constant i is at the position `column` + i.
  int32_t which = 0;
  int32_t width = 0;
  int32_t column = 0;

  std::array<Word, 3> constants{};  // For a lookup, the last is its default.
};

// The usual column, which needs no interpreter: it is loaded, perhaps looked up, and, if the output
// is FP32, cast, imputed and scaled. For any other output it has the output's type already.
struct PlainColumn {
  static constexpr int32_t kNoTable = -1;

  FENC_HOST_DEVICE float Finish(float x) const {
    const float imputed = imputes && internal::IsNan(x) ? fill : x;
    return scales ? (imputed - offset) * scale - mean : imputed;
  }

  Word default_value = 0;
  int32_t input = 0;
  int32_t width = 0;  // Columns in a row of the input.
  int32_t column = 0;
  int32_t table = kNoTable;
  int32_t output_column = 0;
  float fill = 0;
  float offset = 0;
  float scale = 1;
  float mean = 0;  // What a later step, such as PCA, takes from the scaled value.
  DataType input_type = DataType::kFp32;
  DataType value_type = DataType::kFp32;  // After the lookup.
  bool imputes = false;
  bool scales = false;
};

// Calls visit(T{}) with the type that a plain column's value is cast to FP32 from.
template <typename Visit>
FENC_HOST_DEVICE void WithPlainValue(DataType type, Visit&& visit) {
  if (type == DataType::kFp32) return visit(float{});
  return type == DataType::kFp64 ? visit(double{}) : visit(int64_t{});
}

// Input 0 is the PlainColumns, and input 1 the ColumnInstructions. Input 2 is where each program
// starts among them, and then the end, as int32. The rest are the tensors that loads number from 0.
struct ColumnsStep {
  static constexpr int kFirstTensor = 3;

  int64_t rows = 0;
  int32_t plain_columns = 0;
  int32_t instructions = 0;
  int32_t programs = 0;
  int32_t width = 0;
  DataType type = DataType::kFp32;
  bool has_text_or_hashes = false;
};

}  // namespace fenc
