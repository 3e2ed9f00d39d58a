#include "server/ops/operation.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "kernels/core/status_macros.h"

namespace fenc {

absl::StatusOr<int> ResolveAxis(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) return Invalid("axis ", axis, " is outside rank ", rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

absl::StatusOr<std::vector<bool>> ResolveAxes(const std::vector<int64_t>& axes, int rank) {
  std::vector<bool> listed(rank);
  for (const int64_t given : axes) {
    FENC_ASSIGN_OR_RETURN(const int axis, ResolveAxis(given, rank));
    if (listed[axis]) return Invalid("axis ", axis, " is listed twice");
    listed[axis] = true;
  }
  return listed;
}

Shape DenseStrides(const Shape& shape) {
  Shape strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), int64_t{1},
                      std::multiplies());
  return strides;
}

int64_t FreeProduct(std::span<const int64_t> sizes) {
  return std::ranges::count(sizes, kFreeDim) > 0 ? kFreeDim : Product(sizes);
}

DType BitsOf(DType type) {
  const int size = SizeOf(type);
  if (size <= 2) return size == 1 ? DType::kUint8 : DType::kUint16;
  return size == 4 ? DType::kUint32 : DType::kUint64;
}

}  // namespace fenc
