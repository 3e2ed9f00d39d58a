// Steps that are right for every rank and type. Each says how to compute one output element, and
// both devices run that as it is.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/core/function.h"
#include "kernels/core/map_step.h"
#include "kernels/core/step_status.h"

namespace fenc {

struct StepBuffers {
  std::array<const void*, 3> inputs{};
  void* output = nullptr;
  StepStatus* status = nullptr;
  const void* coefficients = nullptr;
};

// Maps an element's row-major index over some axes to its offset in a buffer.
struct StridedView {
  static StridedView Of(DataType type, std::span<const MapAxis> axes, int64_t offset = 0) {
    return {type, offset, MapStep::Of(1, axes)};
  }

  FENC_HOST_DEVICE int64_t PlaceOf(int64_t element) const {
    int64_t place = offset;
    for (int axis = walk.rank - 1; axis > 0; --axis) {
      place += element % walk.axes[axis].size * walk.axes[axis].stride;
      element /= walk.axes[axis].size;
    }
    return place + element * walk.axes[0].stride;
  }

  DataType type = DataType::kFp32;
  int64_t offset = 0;
  MapStep walk;
};

// A strided read of each input, one function, and a strided write. An operand past the inputs is
// the element's position.
struct PointwiseStep {
  FENC_HOST_DEVICE void Compute(int64_t element, const StepBuffers& buffers) const {
    const auto read = [&](int i) {
      return i < input_count
                 ? LoadWord(inputs[i].type, buffers.inputs[i], inputs[i].PlaceOf(element))
                 : element;
    };
    StoreWord(output.type, buffers.output, output.PlaceOf(element),
              Apply(function, read(0), read(1), read(2)));
  }

  int64_t elements = 0;
  Function function;
  int input_count = 0;
  std::array<StridedView, 3> inputs;
  StridedView output;
};

// Picks elements of input 0 by the indices in input 1, which are `depth` neighbours for each. A
// negative index counts from the end, and one out of range fails the step.
struct GatherStep {
  FENC_HOST_DEVICE void Compute(int64_t element, const StepBuffers& buffers) const {
    const int64_t first = indices.PlaceOf(element);
    int64_t place = data.PlaceOf(element);
    for (int i = 0; i < depth; ++i) {
      const Word given = LoadWord(indices.type, buffers.inputs[1], first + i);
      const int64_t index = given < 0 ? given + indexed[i].size : given;
      if (index < 0 || index >= indexed[i].size) {
        // A step that follows must still find something valid, a string included.
        StoreWord(data.type, buffers.output, element, filler);
        return buffers.status->Fail(first + i, given);
      }
      place += index * indexed[i].stride;
    }
    StoreWord(data.type, buffers.output, element, LoadWord(data.type, buffers.inputs[0], place));
  }

  int64_t elements = 0;
  StridedView data;  // Where an element would be if its indices were 0.
  StridedView indices;
  int depth = 1;
  std::array<MapAxis, kMaxStepAxes> indexed;  // The data's axis that each index is along.
  Word filler = 0;
};

// A batch of products of [rows, inner] and [inner, columns], in FP32, FP64 or INT64. Each sum is
// taken in order, so a row's values do not depend on the rows around it.
struct MatMulStep {
  template <typename T>
  FENC_HOST_DEVICE void ComputeAs(int64_t element, const StepBuffers& buffers) const {
    const int64_t row = element / columns;
    const T* a = LeftRow<T>(row, buffers);
    const T* b = RightMatrix<T>(row, buffers) + element % columns;
    T sum = 0;
    for (int64_t k = 0; k < inner; ++k) {
      if constexpr (std::is_integral_v<T>) {
        sum += a[k] * b[k * columns];
      } else {
        sum = std::fma(a[k], b[k * columns], sum);
      }
    }
    static_cast<T*>(buffers.output)[element] = sum;
  }

  FENC_HOST_DEVICE void Compute(int64_t element, const StepBuffers& buffers) const {
    if (left.type == DataType::kFp32) return ComputeAs<float>(element, buffers);
    if (left.type == DataType::kFp64) return ComputeAs<double>(element, buffers);
    ComputeAs<uint64_t>(element, buffers);
  }

  // `row` counts through the whole batch.
  template <typename T>
  FENC_HOST_DEVICE const T* LeftRow(int64_t row, const StepBuffers& buffers) const {
    return static_cast<const T*>(buffers.inputs[0]) + left.PlaceOf(row / rows) + row % rows * inner;
  }
  template <typename T>
  FENC_HOST_DEVICE const T* RightMatrix(int64_t row, const StepBuffers& buffers) const {
    return static_cast<const T*>(buffers.inputs[1]) + right.PlaceOf(row / rows);
  }

  int64_t elements = 0;
  int64_t rows = 0;
  int64_t inner = 0;
  int64_t columns = 0;
  StridedView left;  // Where each matrix of the batch starts.
  StridedView right;
};

// Reduces any set of axes, in order. Floats are reduced as FP64.
struct AggregateStep {
  enum class Kind : uint8_t { kSum, kMean, kProduct, kMax, kMin, kFirstMax, kLastMax };

  FENC_HOST_DEVICE void Compute(int64_t element, const StepBuffers& buffers) const {
    const DataType type = kept.type;
    const bool floating = IsFloat(type);
    const DataType wide = floating ? DataType::kFp64 : type;
    const bool finds_place = kind == Kind::kFirstMax || kind == Kind::kLastMax;
    const Op join = kind == Kind::kMax       ? Op::kMax
                    : kind == Kind::kMin     ? Op::kMin
                    : kind == Kind::kProduct ? Op::kMul
                                             : Op::kAdd;
    const int64_t first = kept.PlaceOf(element);
    Word total = start;
    int64_t best = 0;
    for (int64_t step = 0; step < length; ++step) {
      const int64_t i = kind == Kind::kLastMax ? length - 1 - step : step;
      Word word = LoadWord(type, buffers.inputs[0], first + reduced.PlaceOf(i));
      if (floating && type != DataType::kFp64) word = ToWord(double{FromWord<float>(word)});
      const Word joined = Apply({finds_place ? Op::kReplacesMax : join, wide, wide}, word, total);
      if (!finds_place) {
        total = joined;
      } else if (step == 0 || joined != 0) {
        total = word;
        best = i;
      }
    }
    if (kind == Kind::kMean) {
      total = Apply({Op::kDiv, wide, wide}, total,
                    floating ? ToWord(static_cast<double>(length)) : length);
    }
    if (floating && type != DataType::kFp64)
      total = ToWord(static_cast<float>(FromWord<double>(total)));
    StoreWord(finds_place ? DataType::kInt64 : type, buffers.output, element,
              finds_place ? best : total);
  }

  int64_t elements = 0;
  Kind kind = Kind::kSum;
  int64_t length = 0;
  Word start = 0;  // The result for a length of 0; as FP64 for any float.
  StridedView kept;
  StridedView reduced;
};

}  // namespace fenc
