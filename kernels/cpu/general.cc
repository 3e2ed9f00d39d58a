#include <algorithm>
#include <cstring>
#include <numeric>

#include "kernels/core/hashes.h"
#include "kernels/cpu/kernels.h"

namespace fenc::cpu {
namespace {

template <typename GeneralStep>
void ComputeEach(const GeneralStep& step, const StepArgs& args) {
  const StepBuffers buffers = args.buffers();
  const auto [begin, end] = args.share.Of(step.elements);
  for (int64_t element = begin; element < end; ++element) step.Compute(element, buffers);
}

}  // namespace

void Run(const GatherStep& step, const StepArgs& args) { ComputeEach(step, args); }
void Run(const AggregateStep& step, const StepArgs& args) { ComputeEach(step, args); }

void Run(const HashStep& step, const StepArgs& args) {
  const auto [begin, end] = args.share.Of(step.elements);
  for (int64_t element = begin; element < end; ++element)
    HashElement(step.function, args.inputs[0], element, args.outputs[0]);
}

void Run(const ListStep& step, const StepArgs& args) {
  if (step.kind == ListStep::Kind::kCount) {
    const auto [first_row, end_row] = args.share.Of(step.elements);
    const int64_t row_bytes = step.width * SizeOf(step.type);
    std::memset(static_cast<char*>(args.outputs[0]) + first_row * row_bytes, 0,
                (end_row - first_row) * row_bytes);
  }
  ComputeEach(step, args);
}

// In blocks, so that the type and the function are chosen once for many elements.
void Run(const PointwiseStep& step, const StepArgs& args) {
  constexpr int64_t kBlock = 256;
  Word words[3][kBlock];
  const auto [begin, end] = args.share.Of(step.elements, kBlock);
  for (int64_t first = begin; first < end; first += kBlock) {
    const int64_t size = std::min(kBlock, end - first);
    for (int input = 0; input < 3; ++input) {
      if (input >= step.input_count) {
        std::iota(words[input], words[input] + size, first);
        continue;
      }
      WithStoredType(step.inputs[input].type, [&]<typename T>(T) {
        const auto* source = static_cast<const T*>(args.inputs[input]);
        for (int64_t i = 0; i < size; ++i) {
          words[input][i] = ToWord(source[step.inputs[input].PlaceOf(first + i)]);
        }
      });
    }
    WithFunction(step.function, [&](auto f) {
      for (int64_t i = 0; i < size; ++i) words[0][i] = f(words[0][i], words[1][i], words[2][i]);
    });
    WithStoredType(step.output.type, [&]<typename T>(T) {
      auto* target = static_cast<T*>(args.outputs[0]);
      for (int64_t i = 0; i < size; ++i) {
        target[step.output.PlaceOf(first + i)] = FromWord<T>(words[0][i]);
      }
    });
  }
}

}  // namespace fenc::cpu
