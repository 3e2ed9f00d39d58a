#include "client/shape.h"

#include <limits>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace fenc::client {

std::string FormatShape(const Shape& shape) {
  return absl::StrCat("[", absl::StrJoin(shape, ", "), "]");
}

absl::StatusOr<size_t> CountElements(const Shape& shape) {
  constexpr int64_t kLargestElementSize = 8;
  constexpr int64_t kMaxElements = std::numeric_limits<int64_t>::max() / kLargestElementSize;

  // Zeros are left out of the product so that the strides of an empty tensor cannot overflow.
  int64_t product = 1;
  bool empty = false;
  for (const int64_t dimension : shape) {
    if (dimension < 0) {
      return absl::InvalidArgumentError(
          absl::StrCat("shape ", FormatShape(shape), " has a negative dimension"));
    }
    if (dimension > kMaxElements / product) {
      return absl::InvalidArgumentError(
          absl::StrCat("shape ", FormatShape(shape), " is too large for any memory"));
    }
    if (dimension == 0) {
      empty = true;
    } else {
      product *= dimension;
    }
  }
  return static_cast<size_t>(empty ? 0 : product);
}

}  // namespace fenc::client
