#include "server/graph/tensor.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <utility>

#include <absl/strings/str_join.h>

#include "kernels/core/checked.h"
#include "kernels/core/status_macros.h"
#include "kernels/core/text.h"
#include "kernels/core/word.h"

namespace fenc {

int64_t Product(std::span<const int64_t> sizes) {
  return std::reduce(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

absl::StatusOr<int64_t> ByteSize(const TensorType& type) {
  constexpr int64_t kMostBytes = int64_t{1} << 40;
  if (type.rank() > kMaxTensorRank) {
    return Invalid("rank ", type.rank(), " is past the limit of ", kMaxTensorRank);
  }
  Checked bytes = SizeOf(type.dtype);
  for (const int64_t size : type.shape) {
    if (size < 0) return Invalid(ToString(type), " has a negative size");
    bytes = bytes * std::max<int64_t>(size, 1);
  }
  if (bytes.value().value_or(INT64_MAX) > kMostBytes) {
    return Invalid(ToString(type), " is too large for a tensor");
  }
  return Product(type.shape) * SizeOf(type.dtype);
}

absl::Status CheckSize(TensorType type) {
  std::ranges::replace(type.shape, kFreeDim, 1);
  return ByteSize(type).status();
}

absl::StatusOr<DType> DTypeOfOnnxCode(int64_t code) {
  using enum DType;
  constexpr DType kFromOne[] = {kFloat32, kUint8, kInt8,    kUint16,  kInt16,  kInt32, kInt64,
                                kString,  kBool,  kFloat16, kFloat64, kUint32, kUint64};
  constexpr const char* kOthers[] = {"COMPLEX64", "COMPLEX128", "BFLOAT16"};
  constexpr int64_t kFirstOther = 1 + std::ssize(kFromOne);
  if (code >= 1 && code < kFirstOther) return kFromOne[code - 1];
  const bool named = code >= kFirstOther && code < kFirstOther + std::ssize(kOthers);
  return Unsupported("the element type ",
                     named ? kOthers[code - kFirstOther] : absl::StrCat("number ", code),
                     " is not supported");
}

Tensor Tensor::List(std::vector<int64_t> integers) {
  const TensorType type{DType::kInt64, {std::ssize(integers)}};
  return {type, HostBuffer::Of(std::move(integers))};
}

Tensor Tensor::Scalar(DType dtype, int64_t word) {
  Tensor scalar{{dtype}};
  WithStoredType(
      dtype, [&]<typename T>(T) { scalar.data = HostBuffer::Of(std::vector{FromWord<T>(word)}); });
  return scalar;
}

Tensor Tensor::Texts(std::span<const std::string_view> strings, const Shape& shape) {
  size_t bytes = 0;
  for (const std::string_view string : strings) bytes += kTextHeaderBytes + string.size();
  // The pointers, and then what they point to.
  const HostBuffer buffer =
      HostBuffer::Of(std::vector<Text>(strings.size() + bytes / sizeof(Text) + 1));
  auto* element = buffer.data<Text>();
  char* next = buffer.data<char>() + strings.size() * sizeof(Text);
  for (const std::string_view string : strings)
    *element++ = std::exchange(next, WriteText(string, next));
  return {{DType::kString, shape}, buffer.Part(0, std::ssize(strings) * SizeOf(DType::kString))};
}

std::vector<int64_t> Tensor::Words() const {
  std::vector<int64_t> words(size());
  for (int64_t i = 0; i < std::ssize(words); ++i) words[i] = LoadWord(type.dtype, data.data(), i);
  return words;
}

bool Matches(const TensorType& declared, const TensorType& actual) {
  const auto allows = [](int64_t wanted, int64_t got) {
    return wanted == kFreeDim || wanted == got;
  };
  return declared.dtype == actual.dtype &&
         (declared.any_rank || std::ranges::equal(declared.shape, actual.shape, allows));
}

std::string ToString(const TensorType& type) {
  if (type.any_rank) return absl::StrCat(NameOf(type.dtype), " of any shape");
  return absl::StrCat(NameOf(type.dtype), " [", absl::StrJoin(type.shape, ", "), "]");
}

}  // namespace fenc
