// Shapes, tensor types and constant tensors.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>

#include "kernels/core/dtype.h"
#include "kernels/core/host_buffer.h"

namespace fenc {

// A dimension is a size, or kFreeDim until a request comes.
using Shape = absl::InlinedVector<int64_t, 6>;
inline constexpr int64_t kFreeDim = -1;
inline constexpr int kMaxTensorRank = 32;

struct TensorType {
  bool operator==(const TensorType&) const = default;
  int rank() const { return static_cast<int>(shape.size()); }

  DType dtype = DType::kFloat32;
  Shape shape;
  bool any_rank = false;  // The model declares no shape; `shape` is then empty.
};

// The product of sizes that ByteSize has accepted.
int64_t Product(std::span<const int64_t> sizes);

// Refuses negative sizes, and shapes whose other sizes are absurd even if one is zero. Past this
// check, products of a tensor's sizes cannot overflow.
absl::StatusOr<int64_t> ByteSize(const TensorType& type);

// The same check for a type that may have free dimensions.
absl::Status CheckSize(TensorType type);

// Whether a tensor of type `actual` is one of the `declared` type.
bool Matches(const TensorType& declared, const TensorType& actual);

// Such as "INT64 [-1, 26]".
std::string ToString(const TensorType& type);

// From ONNX's TensorProto.DataType.
absl::StatusOr<DType> DTypeOfOnnxCode(int64_t code);

// The data of a tensor of strings also owns the bytes that its elements point to.
struct Tensor {
  static Tensor List(std::vector<int64_t> integers);
  static Tensor Scalar(DType dtype, int64_t word);
  static Tensor Texts(std::span<const std::string_view> strings, const Shape& shape);

  // Each element as a word; see word.h.
  std::vector<int64_t> Words() const;

  int64_t size() const { return Product(type.shape); }
  template <typename T>
  std::span<const T> values() const {
    return {data.data<T>(), static_cast<size_t>(size())};
  }

  TensorType type;
  HostBuffer data;
};

}  // namespace fenc
