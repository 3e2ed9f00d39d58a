#include "engine/ops/operation.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "base/status.h"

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

int AxisAfter(std::span<const int64_t> permutation, int64_t axis) {
  const int before = *ResolveAxis(axis, static_cast<int>(permutation.size()));
  return static_cast<int>(std::ranges::find(permutation, before) - permutation.begin());
}

absl::StatusOr<std::vector<int>> ListAxes(const std::optional<std::vector<int64_t>>& axes,
                                          int rank) {
  std::vector<int> list(axes ? axes->size() : rank);
  if (axes) FENC_RETURN_IF_ERROR(ResolveAxes(*axes, rank).status());
  for (int i = 0; i < std::ssize(list); ++i) list[i] = axes ? *ResolveAxis((*axes)[i], rank) : i;
  return list;
}

std::vector<double> Operand::Reals() const {
  std::vector<double> reals;
  for (const Word word : Integers())
    reals.push_back(FromWord<double>(Apply({Op::kCast, dtype, DataType::kFp64}, word)));
  return reals;
}

Word ConvertedWord(double value, DataType type) {
  return Narrow(type, Apply({Op::kCast, DataType::kFp64, type}, ToWord(value)));
}

bool OnlyFirstHasRows(const Operands& inputs) {
  return inputs[0].has_rows && std::ranges::count_if(inputs, &Operand::has_rows) == 1;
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

std::vector<int64_t> Operand::KnownIntegers() const {
  if (!data && !partial_data) return {};
  return Literal{*this, data ? *data : *partial_data}.Words();
}

TensorType OfKnownSizes(DataType dtype, const Operand& sizes) {
  TensorType type = OfListedSizes(dtype, sizes);
  const std::vector<int64_t> known = sizes.KnownIntegers();
  if (known.size() != type.shape.size()) return type;
  std::ranges::transform(known, type.shape.begin(),
                         [](int64_t size) { return std::max(size, kFreeDim); });
  return type;
}

DataType BitsOf(DataType type) {
  const int size = SizeOf(type);
  if (size <= 2) return size == 1 ? DataType::kUint8 : DataType::kUint16;
  return size == 4 ? DataType::kUint32 : DataType::kUint64;
}

}  // namespace fenc
