#include "engine/graph/literal.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "base/text.h"
#include "kernels/core/word.h"

namespace fenc {
namespace {

using enum DataType;
constexpr DataType kFromOne[] = {kFp32,  kUint8, kInt8, kUint16, kInt16,  kInt32, kInt64,
                                 kBytes, kBool,  kFp16, kFp64,   kUint32, kUint64};

}  // namespace

int OnnxCodeOf(DataType type) {
  constexpr int kOfBf16 = 16;
  return type == kBf16 ? kOfBf16
                       : 1 + static_cast<int>(std::ranges::find(kFromOne, type) - kFromOne);
}

absl::StatusOr<DataType> DataTypeOfOnnxCode(int64_t code) {
  constexpr const char* kOthers[] = {"COMPLEX64", "COMPLEX128", "BFLOAT16"};
  constexpr int64_t kFirstOther = 1 + std::ssize(kFromOne);
  if (code >= 1 && code < kFirstOther) return kFromOne[code - 1];
  const bool named = code >= kFirstOther && code < kFirstOther + std::ssize(kOthers);
  return Unsupported("the element type ",
                     named ? kOthers[code - kFirstOther] : absl::StrCat("number ", code),
                     " is not supported");
}

Literal Literal::List(std::vector<int64_t> integers) {
  const TensorType type{DataType::kInt64, {std::ssize(integers)}};
  return {type, HostBuffer::Of(std::move(integers))};
}

Literal Literal::Scalar(DataType dtype, int64_t word) {
  Literal scalar{{dtype}};
  WithStoredType(
      dtype, [&]<typename T>(T) { scalar.data = HostBuffer::Of(std::vector{FromWord<T>(word)}); });
  return scalar;
}

Literal Literal::Texts(std::span<const std::string_view> strings, const Shape& shape) {
  return {{DataType::kBytes, shape}, CopyTexts(strings)};
}

std::vector<int64_t> Literal::Words() const {
  std::vector<int64_t> words(size());
  for (int64_t i = 0; i < std::ssize(words); ++i) words[i] = LoadWord(type.dtype, data.data(), i);
  return words;
}

}  // namespace fenc
