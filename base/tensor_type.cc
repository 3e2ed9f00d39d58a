#include "base/tensor_type.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include <absl/strings/str_join.h>

#include "base/checked.h"
#include "base/status.h"

namespace fenc {

int64_t Product(std::span<const int64_t> sizes) {
  return std::reduce(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

absl::StatusOr<int64_t> ByteSize(const TensorType& type) {
  constexpr int64_t kMaxBytes = int64_t{1} << 40;
  if (type.rank() > kMaxTensorRank) {
    return Invalid("rank ", type.rank(), " is past the limit of ", kMaxTensorRank);
  }
  Checked bytes = SizeOf(type.dtype);
  for (const int64_t size : type.shape) {
    if (size < 0) return Invalid(ToString(type), " has a negative size");
    bytes = bytes * std::max<int64_t>(size, 1);
  }
  if (bytes.value().value_or(INT64_MAX) > kMaxBytes) {
    return Invalid(ToString(type), " is too large for a tensor");
  }
  return Product(type.shape) * SizeOf(type.dtype);
}

absl::Status CheckSize(TensorType type) {
  std::ranges::replace(type.shape, kFreeDim, 1);
  return ByteSize(type).status();
}

bool Matches(const TensorType& declared, const TensorType& actual) {
  const auto allows = [](int64_t wanted, int64_t got) {
    return wanted == kFreeDim || wanted == got;
  };
  return declared.dtype == actual.dtype &&
         (declared.any_rank || std::ranges::equal(declared.shape, actual.shape, allows));
}

std::string FormatShape(std::span<const int64_t> shape) {
  return absl::StrCat("[", absl::StrJoin(shape, ", "), "]");
}

std::string ToString(const TensorType& type) {
  if (type.any_rank) return absl::StrCat(NameOf(type.dtype), " of any shape");
  return absl::StrCat(NameOf(type.dtype), " ", FormatShape(type.shape));
}

}  // namespace fenc
